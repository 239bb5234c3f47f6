# Bash completion for lockstep. The words come from the program's own help, and anything else is a file.
_lockstep() {
  local program=${1/#\~/$HOME} word=$2 command=${COMP_WORDS[1]} words= file
  if ((COMP_CWORD == 1)); then
    words=$("$program" --help | sed -n 's/^\(Usage:\)\? *lockstep \([a-z-]\+\).*/\2/p')
  elif [[ $3 == = || ${COMP_WORDS[COMP_CWORD]} == = ]]; then
    : # a value
  elif [[ $word == -* ]]; then
    words=$("$program" help "$command" | sed -n 's/^  \(-. \[ \)\?\(--[a-z-]\+\).*/\2/p')
  elif ((COMP_CWORD > 2)) && [[ -n $word && $command =~ ^(init|train|prepare|eval|sweep)$ ]]; then
    words=$("$program" help config | sed -n 's/^| `\([a-z_.]\+\)` |.*/\1=/p' |
      sed '/^train_loader/{p; /weights/d; s/^train/eval/p; s/^eval/test/p; s/^test/val/}')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
  [[ ${COMPREPLY[0]:-} == *= ]] || return 0
  # Bash quotes files only if nothing else is offered.
  while IFS= read -r file; do
    [[ -d $file ]] && file+=/
    COMPREPLY+=("$(printf %q "$file")")
  done < <(compgen -f -- "$word")
  compopt -o nospace 2>/dev/null || true
}
complete -o default -F _lockstep lockstep
