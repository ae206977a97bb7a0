"""Prepares the docstrings for the API reference."""

import re

import griffe


class Examples(griffe.Extension):
    """Shows an example as code. Markdown would take its `>>>` for a quotation."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            example = re.compile(r"^>>> .*(\n.+)*", re.MULTILINE)
            obj.docstring.value = example.sub("```pycon\n\\g<0>\n```", obj.docstring.value)


class PrivateBases(griffe.Extension):
    """Lists under a public class what it inherits from private ones, which have no entry."""

    def on_package(self, *, pkg, **_):
        modules = [pkg, *(module for name, module in pkg.modules.items() if name[0] != "_")]
        exported = [module[name] for module in modules for name in module.exports or ()]
        classes = [pkg[each.canonical_path.partition(".")[2]] for each in exported if each.is_class]
        for cls in classes:
            listed = {name for base in cls.mro() if base in classes for name in base.all_members}
            for name, member in list(cls.inherited_members.items()):
                if name not in listed:
                    cls.set_member(name, griffe.Alias(name, member.final_target))
                    cls.members[name].public = True
            cls.bases = [base.name for base in cls.mro() if base in classes][:1]
