"""Each module here is a group of commands: its `app` is added under the module's name."""
