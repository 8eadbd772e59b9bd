# shellcheck shell=bash
# Bash breaks words at : and =, which RUN and SPEC have, so the line is split here.
_perflow() {
    local line=${COMP_LINE:0:COMP_POINT} words kind value
    read -ra words <<<"$line"
    [[ $line == *' ' ]] && words+=('')
    COMPREPLY=()
    while IFS=, read -r kind value; do
        [[ $kind == plain ]] && COMPREPLY+=("${value#"${words[-1]%"$2"}"}")
    done < <(env COMP_WORDS="$line" COMP_CWORD=$((${#words[@]} - 1)) \
        _PERFLOW_COMPLETE=bash_complete "$1" 2>/dev/null)
    [[ ${COMPREPLY[0]-} == *= ]] && compopt -o nospace
    return 0
}
complete -o default -F _perflow perflow
