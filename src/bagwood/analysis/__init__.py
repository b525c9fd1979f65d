"""Questions about a fitted model, and the searches that refit clones of one."""
