#compdef coyard

_coyard() {
    local -a answer choices
    local line
    answer=("${(@f)$(command coyard completions zsh -- "${(@Q)words[1,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
    case $answer[1] in
        words)
            for line in "${(@)answer[2,-1]}"; do
                choices+=("${${${line//:/\\:}%$'\t'}/$'\t'/:}")
            done
            _describe coyard choices
            ;;
        command)
            shift $answer[2] words
            (( CURRENT -= answer[2] ))
            _normal
            ;;
        *) _files ;;
    esac
}

# This file works from $fpath, and from eval.
if [[ $funcstack[1] == _coyard ]]; then
    _coyard "$@"
else
    compdef _coyard coyard
fi
