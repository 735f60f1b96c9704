# Benchmarks that link cprof's own code. bench/run builds them when it needs them.
foreach source : run_command('find', '.', '-path', './linked/*.c', '-printf', '%f\n', check: true).stdout().split()
  executable(
    'bench-' + source.split('.')[0], 'linked' / source,
    dependencies: core_dependency, build_by_default: false,
  )
endforeach
