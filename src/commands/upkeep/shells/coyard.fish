# fish completion for coyard

function __coyard_complete
    set -l before (commandline -opc)
    set -l current (commandline -ct)
    set -l answer (command coyard completions fish -- $before "$current" 2>/dev/null)
    switch "$answer[1]"
        case words
            string join -- \n $answer[2..]
        case command
            set -e before[1..$answer[2]]
            complete -C (string join -- ' ' (string escape -- $before) "$current")
        case '*'
            __fish_complete_path "$current"
    end
end

complete -c coyard -f -a '(__coyard_complete)'
