"""Click commands. They parse, call and print; heavy imports stay inside the commands."""
