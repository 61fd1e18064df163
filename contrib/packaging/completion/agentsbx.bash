# shellcheck shell=bash
# Completion for agentsbx. The zsh completion uses it too.

_agentsbx_policies() {
    local file
    echo default strict packages workbench unconfined
    while read -r file; do
        basename "$file" .json
    done < <(find /etc/agentsbx/policy.d -name '*.json' 2>/dev/null)
}

# The options of a command; those that end in = take a value.
_agentsbx_options() {
    case $1 in
    '') echo --policy= --root= --log= --log-format= --systemd-cgroup --debug --help --version ;;
    sandbox)
        echo --json --batch --jobs= --lang= --workspace= --input= --env= --session= --rootfs= \
            --keep= --signature= --timeout= --memory= --cpus= --pids= --output= --disk= \
            --disk-rate= --file-size= --open-files= --cpu-time=
        ;;
    setup) echo --policy= --config= --dry-run --remove ;;
    doctor) echo --policy= ;;
    explain) echo --json ;;
    audit)
        echo --json --follow --since= --until= --id= --session= --image= --container= --pod= \
            --namespace= --event= --reason= --failed --tail= --head=
        ;;
    create) echo --bundle= --pid-file= --console-socket= ;;
    run) echo --bundle= --pid-file= --console-socket= --detach ;;
    exec) echo --process= --pid-file= --console-socket= --detach --tty --cwd= --env= --user= ;;
    kill) echo --all ;;
    delete) echo --force ;;
    list) echo --format= --quiet ;;
    ps) echo --format= ;;
    update) echo --resources= ;;
    events) echo --stats --interval= ;;
    spec) echo --bundle= ;;
    esac
}

# The words that can be a command's first operand.
_agentsbx_operands() {
    case $1 in
    '')
        echo sandbox explain audit policy restore setup doctor create start state kill delete \
            exec ps pause resume update list events features run spec
        ;;
    audit) echo list show stats verify ;;
    policy) echo show check suggest ;;
    setup) echo docker containerd podman ;;
    start | state | kill | delete | exec | ps | pause | resume | update | events)
        agentsbx list --quiet 2>/dev/null
        ;;
    esac
}

# Prints the candidates for the last of its arguments, which are the words after the program.
# With none, the shell offers files.
_agentsbx_candidates() {
    local command='' option='' operands=0
    while [ $# -gt 1 ]; do
        if [ "$1" = -- ]; then
            return
        elif [ "$1" = = ]; then
            : # bash splits --name=value into three words
        elif [ -n "$option" ]; then
            option=
        elif [[ $1 == -* ]]; then
            [[ " $(_agentsbx_options "$command") " != *" $1= "* ]] || option=$1
        elif [ -z "$command" ]; then
            command=$1
        else
            operands=$((operands + 1))
        fi
        shift
    done
    case $option,$1 in
    --policy,*) _agentsbx_policies ;;
    --lang,*) echo python node sh ;;
    --format,*) echo table json ;;
    --log-format,*) echo text json ;;
    ,-*) _agentsbx_options "$command" | tr -d = ;;
    ,*) [ $operands -gt 0 ] || _agentsbx_operands "$command" ;;
    esac
}

_agentsbx_complete() {
    local word
    COMPREPLY=()
    for word in $(_agentsbx_candidates "${COMP_WORDS[@]:1:COMP_CWORD}"); do
        [[ $word != "$2"* ]] || COMPREPLY+=("$word")
    done
}

[ -z "${BASH_VERSION:-}" ] || complete -o default -F _agentsbx_complete agentsbx
