"""Prints api.md from the docstrings: `python docs/make_api.py > docs/api.md`."""

import importlib
import inspect
import pkgutil
import re
import types

import tf_metrics

HEAD = """# API reference

Every public name, from the docstrings. `help()` adds their examples. All else is private.
`tf_metrics` itself also offers {names}.

{contents}"""


def signature(function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    text = str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))
    return re.sub(r"<(?:class '|built-in function |function |dtype: ')([\w.]+)[^>]*>", r"\1", text)


def prose(thing):
    """The docstring without its examples, and with its sections as lists."""
    blocks = []
    for block in (inspect.getdoc(thing) or "").split("\n\n"):
        title, _, body = block.partition(":\n")
        if title in ("Args", "Attributes", "Raises"):
            items = re.split(r"^    (\w+): ", body, flags=re.M)[1:]
            lead = {"Args": "", "Attributes": "Attribute ", "Raises": "Raises "}[title]
            pairs = zip(items[::2], items[1::2], strict=True)
            blocks.append("\n".join(f"- {lead}`{k}`: {' '.join(v.split())}" for k, v in pairs))
        elif not block.startswith(">>>"):
            blocks.append(" ".join(block.split()))
    return blocks


def is_ours(cls):
    return cls.__module__.startswith("tf_metrics")


def spelling(cls, member):
    value = getattr(cls, member)
    function = getattr(value, "python_function", value)
    return member + (signature(function) if callable(function) else "")


def describe_class(name, cls, public):
    parent = next((base for base in cls.__mro__[1:] if base in public), None)
    plain = issubclass(cls, tuple) or cls.__init__ is object.__init__
    arguments = "" if issubclass(cls, Warning) else signature(cls if plain else cls.__init__)
    yield f"### `{name}{arguments}`"
    yield from prose(cls)
    own = [b for b in cls.__mro__ if is_ours(b) and not (parent and issubclass(parent, b))]
    lines = []
    for member in sorted({key for base in own for key in vars(base) if key[0] != "_"}):
        value = getattr(cls, member)
        function = getattr(value, "python_function", value)
        if not (isinstance(value, property) or inspect.isroutine(function)):
            continue
        if not hasattr(parent, member) or spelling(cls, member) != spelling(parent, member):
            text = "\n".join(prose(function)).replace("\n", "\n  ")
            lines.append(f"- `.{spelling(cls, member)}`: {text}")
    if parent:
        yield f"It has the members of `{parent.__name__}`" + (", and:" if lines else ".")
    elif lines:
        yield "Its members:"
    if lines:
        yield "\n".join(lines)


def own_names():
    """The package, with those of its names that no public module has."""
    module = types.ModuleType("tf_metrics", tf_metrics.__doc__)
    module.__all__ = ["MetricsWarning", "Run", "patch_tf_agents"]
    vars(module).update({name: getattr(tf_metrics, name) for name in module.__all__})
    return module


def main():
    names = [m.name for m in pkgutil.iter_modules(tf_metrics.__path__) if m.name[0] != "_"]
    modules = {name: importlib.import_module(f"tf_metrics.{name}") for name in sorted(names)}
    modules = {"package": own_names(), **modules}
    things = [getattr(module, name) for module in modules.values() for name in module.__all__]
    public = {thing for thing in things if inspect.isclass(thing)}
    blocks = [
        HEAD.format(
            names=", ".join(f"`{name}`" for name in tf_metrics.__all__),
            contents=" · ".join(f"[{name}](#{name})" for name in modules),
        )
    ]
    for title, module in modules.items():
        blocks += [f"## {title}", *prose(module)]
        for name in module.__all__:
            thing = getattr(module, name)
            if inspect.isclass(thing):
                blocks += describe_class(name, thing, public)
            elif callable(thing):
                blocks += [f"### `{name}{signature(thing)}`", *prose(thing)]
            else:
                blocks.append(f"### `{name} = {thing!r}`")
    print("\n\n".join(blocks))


if __name__ == "__main__":
    main()
