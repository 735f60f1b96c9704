sources += files('guess.c', 'guess_link.c', 'last_walk.c', 'module_rules.c', 'slow_gear.c', 'unwind.c')
subdir('cfi')
subdir('frame')
