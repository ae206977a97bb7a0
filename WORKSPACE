workspace(name = "tf_metrics")
