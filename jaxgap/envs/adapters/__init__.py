"""jaxgap's environments behind the interfaces of other trainers."""
