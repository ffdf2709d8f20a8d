no-server-command: The input of `import` holds no command that starts vLLM or SGLang.
shell-syntax: The input of `import` has a quote or bracket that is never closed.
not-imported: Something in the command has no place in the profile, and is left out.
unresolved-variable: The command uses a value that only running the script would give.
import-assumption: The input leaves a setting open, so `import` chose a value. Check it.
import-replaced: m3deploy does this part of the command in its own way.
unknown-format: The input of `import` is a template, a recipe, or YAML of a kind that it does not read.
import-unreadable: A deployment file breaks its format's rules, or a part of its server's command is elsewhere.
