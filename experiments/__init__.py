"""One absl binary per figure or table. Run each as `python -m experiments.NAME`."""
