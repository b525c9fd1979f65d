"""The command. Each module imports the library only when its command runs, to keep --help quick."""
