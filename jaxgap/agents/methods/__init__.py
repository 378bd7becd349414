"""One short file per method. Each combines a learner with its extension points."""
