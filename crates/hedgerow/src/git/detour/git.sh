# Runs git on the private folder where it would have used a real one.

# Prints the git folder that these arguments lead to, going by the options before the subcommand.
find_folder() {
    next=option
    for argument; do
        shift
        case $next,$argument in
            nothing,*) ;;
            value,*) set -- "$@" "$argument"; next=option ;;
            option,-C | option,-c | option,--git-dir | option,--work-tree | \
                option,--namespace | option,--config-env | option,--attr-source)
                set -- "$@" "$argument"; next=value ;;
            option,--git-dir=* | option,--bare) set -- "$@" "$argument" ;;
            option,-*) ;;
            option,init | option,clone) return ;;
            *) next=nothing ;;
        esac
    done
    "$hedgerow_git" "$@" rev-parse --absolute-git-dir 2>/dev/null
}

# Git reads a submodule's real folder by itself, so Hedgerow is asked to bring that up to date.
await_submodules() {
    [ -p "$hedgerow_shared/bell" ] && true >"$hedgerow_shared/requests/$$" || return
    hedgerow_tries=6000
    while echo 1<>"$hedgerow_shared/bell" && [ -e "$hedgerow_shared/requests/$$" ]; do
        if [ $((hedgerow_tries -= 1)) = 0 ]; then
            echo "hedgerow: git may not see the newest commits in submodules" >&2
            return
        fi
        sleep 0.005
    done
}

# Git enters submodules with the git that is in its own folder of programs. It gets a likeness of that, with this script.
stand_in_for_git() (
    real=$("$hedgerow_git" --exec-path) || exit
    ours=$hedgerow_shared/programs$real
    if ! [ -e "$ours.done" ] || [ "$real" -nt "$ours.done" ]; then
        mkdir -p "$ours" || exit
        # Each fails for a name that is there already.
        ln -s "$hedgerow_self" "$ours/git" 2>/dev/null
        ln -s "$real"/* "$ours" 2>/dev/null
        touch "$ours.done"
    fi
    printf %s "$ours"
)

# A hook or an alias inherits the way to one folder. It may since have entered another, or be making one.
# Git changes the work tree to `.` when it goes there.
case ${HEDGEROW_GIT_ROUTE-},${GIT_WORK_TREE-} in
    "${GIT_DIR-} ${GIT_WORK_TREE-},"* | "${GIT_DIR-} "*,.)
        [ "${GIT_INDEX_FILE-}" != "$GIT_DIR/index" ] || unset GIT_INDEX_FILE
        unset GIT_DIR GIT_WORK_TREE ;;
esac
unset HEDGEROW_GIT_ROUTE

if route "$(find_folder "$@")"; then
    # Where the caller has named a place, git would pass that on too. It names `.git` to enter a submodule.
    case "${GIT_DIR-.git}${GIT_WORK_TREE-} $*" in
        *" --work-tree"*) ;;
        ".git "*) export HEDGEROW_GIT_ROUTE="$hedgerow_private $hedgerow_work_tree" ;;
    esac
    export GIT_DIR="$hedgerow_private" GIT_WORK_TREE="${GIT_WORK_TREE:-$hedgerow_work_tree}"
    if [ -n "$hedgerow_shared" ] && [ -e "$hedgerow_work_tree/.gitmodules" ]; then
        await_submodules
        case ${GIT_EXEC_PATH-} in
            "$hedgerow_shared"/*) ;;
            *) hedgerow_programs=$(stand_in_for_git) && export GIT_EXEC_PATH="$hedgerow_programs" ;;
        esac
    fi
fi
exec "$hedgerow_git" "$@"
