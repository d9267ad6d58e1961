# Runs git on the private folder where it would have used the workspace's real one.

# Prints the git folder that these arguments lead to, going by the options before the subcommand.
find_folder() {
    next=option
    for argument; do
        shift
        case $next,$argument in
            nothing,*) ;;
            value,*) set -- "$@" "$argument"; next=option ;;
            option,-C | option,-c | option,--git-dir | option,--work-tree | option,--namespace | option,--config-env)
                set -- "$@" "$argument"; next=value ;;
            option,--git-dir=* | option,--bare) set -- "$@" "$argument" ;;
            option,-*) ;;
            option,init | option,clone) return ;;
            *) next=nothing ;;
        esac
    done
    "$hedgerow_git" "$@" rev-parse --absolute-git-dir 2>/dev/null
}

if [ "$(find_folder "$@")" = "$hedgerow_real" ]; then
    export GIT_DIR="$hedgerow_private" GIT_WORK_TREE="${GIT_WORK_TREE:-$hedgerow_work_tree}"
fi
exec "$hedgerow_git" "$@"
