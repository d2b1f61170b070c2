datasets:
  builtin: { scenes: builtin }
