# bash completion for coyard

_coyard() {
    local current=${COMP_WORDS[COMP_CWORD]} line=("${COMP_WORDS[@]:0:COMP_CWORD}") kind word head='' _
    # bash makes three words of --flag=value.
    [[ $current == = ]] && current=
    # It splits a name such as test:unit too, and replaces only what follows the last colon.
    [[ $current == : ]] && line+=(:) current=''
    while ((${#line[@]} > 2)) && [[ ${line[${#line[@]}-1]} == : ]]; do
        head=${line[${#line[@]}-2]}:$head line=("${line[@]:0:${#line[@]}-2}")
    done
    COMPREPLY=()
    {
        read -r kind
        case $kind in
            words)
                while IFS=$'\t' read -r word _; do
                    printf -v word %q "${word#"$head"}"
                    COMPREPLY+=("$word")
                done
                return
                ;;
            command) read -r word ;;
        esac
    } < <(command coyard completions bash -- "${line[@]}" "$head$current" 2>/dev/null)
    if [[ $kind == command ]] && declare -F _command_offset >/dev/null; then
        _command_offset "$word"
    elif [[ $kind == command && $word == "$COMP_CWORD" ]]; then
        while IFS= read -r word; do COMPREPLY+=("$word"); done < <(compgen -c -- "$current")
    else
        compopt -o default 2>/dev/null
    fi
}

complete -F _coyard coyard
