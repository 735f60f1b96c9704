# shellcheck shell=bash
# Commands and options are read from cprof's own --help, so they are always those of the installed one.

_cprof_values() {
	case $1 in
	--backend) echo auto bpf perf ptrace ;;
	--fail-on) echo total function both ;;
	--format) echo text collapsed json cprof html svg pprof firefox speedscope llvm-sample ;;
	--frames) echo all mixed script native ;;
	--group-by) echo process pid command thread none ;;
	--metric) echo cpu wall off-cpu alloc-bytes alloc-count live-bytes live-count peak-bytes resident-bytes touched-bytes calls value samples ;;
	-e | --event) echo cpu-clock page-faults context-switches cycles instructions cache-misses ;;
	-p | --pid) ps -e -o pid= ;;
	-t | --tid) ps -eL -o tid= ;;
	esac
}

# Others choose these names, so they never pass through compgen, which would expand them.
# Usage: _cprof_targets CPROF OPTION TYPED END, where readline replaces only the END of what is TYPED.
_cprof_targets() {
	local name kept=$((${#3} - ${#4}))
	COMPREPLY=()
	compopt +o default 2>/dev/null
	while IFS= read -r name; do
		printf -v name %q "$name"
		[[ $name != "$3"* ]] || COMPREPLY+=("${name:kept}")
	done < <("$1" internal-list-targets "$2" | sort -u)
}

_cprof() {
	local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} choices
	local target=' (--name|--unit|--container)[ =]+(([^ \]|\\.)*)$'
	if [ "$previous" = -- ]; then
		mapfile -t COMPREPLY < <(compgen -c -- "$word")
		return
	elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
		return
	elif [[ ${COMP_LINE:0:COMP_POINT} =~ $target ]]; then
		_cprof_targets "$1" "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}" "$2"
		return
	elif [ "$COMP_CWORD" = 1 ]; then
		choices=$("$1" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p')
	elif [[ $word == -* ]]; then
		choices=$("$1" help "${COMP_WORDS[1]}" 2>/dev/null | sed -n 's/^  \(-., \|    \)\(--[a-z-]*\).*/\2/p')
	else
		choices=$(_cprof_values "$previous")
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _cprof cprof
