# Commands and options are read from cprof's own --help, so they are always those of the installed one.

function __cprof_commands
    cprof --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\)  */\1\t/p'
end

function __cprof_options
    cprof help (commandline -opc)[2] 2>/dev/null | sed -nE 's/^  (-., |    )(--[a-z-]+)( [^ ]+)? */\2\t/p'
end

function __cprof_after
    contains -- (commandline -opc)[-1] $argv
end

complete -c cprof -f -n 'test (count (commandline -opc)) -eq 1' -a '(__cprof_commands)'
complete -c cprof -f -n 'string match -q -- "-*" (commandline -ct); and not contains -- -- (commandline -opc)' -a '(__cprof_options)'
complete -c cprof -f -n '__cprof_after --' -a '(__fish_complete_command)'
complete -c cprof -f -n '__cprof_after --backend' -a 'auto bpf perf ptrace'
complete -c cprof -f -n '__cprof_after --fail-on' -a 'total function both'
complete -c cprof -f -n '__cprof_after --format' -a 'text collapsed json cprof html svg pprof firefox speedscope llvm-sample'
complete -c cprof -f -n '__cprof_after --frames' -a 'all mixed script native'
complete -c cprof -f -n '__cprof_after --group-by' -a 'process pid command thread none'
complete -c cprof -f -n '__cprof_after --metric' -a 'cpu wall off-cpu alloc-bytes alloc-count live-bytes live-count peak-bytes resident-bytes touched-bytes calls value samples'
complete -c cprof -f -n '__cprof_after -e --event' -a 'cpu-clock page-faults context-switches cycles instructions cache-misses'
complete -c cprof -f -n '__cprof_after -p --pid' -a '(__fish_complete_pids)'
complete -c cprof -f -n '__cprof_after --name --unit --container' -a '(cprof internal-list-targets (commandline -opc)[-1])'
