# Reads the user's start-up file of this name, and then puts our folder back at the front of PATH.
ZDOTDIR=${HEDGEROW_ZDOTDIR:-$HOME}
if [[ -r $ZDOTDIR/${${(%):-%x}:t} ]]; then
    source "$ZDOTDIR/${${(%):-%x}:t}"
fi
export HEDGEROW_ZDOTDIR="${ZDOTDIR:-$HOME}" ZDOTDIR="${${(%):-%x}:h}"
[[ $PATH == "$ZDOTDIR":* ]] || PATH=$ZDOTDIR:$PATH
