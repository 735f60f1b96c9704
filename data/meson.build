# Files that are installed beside the program.
install_data('cprof.schema.json', install_dir: get_option('datadir') / 'cprof')
install_data('cprof@.service', install_dir: 'lib/systemd/system')
