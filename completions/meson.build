share = get_option('datadir')
install_data('cprof.bash', rename: 'cprof', install_dir: share / 'bash-completion/completions')
install_data('cprof.fish', install_dir: share / 'fish/vendor_completions.d')
# Debian's zsh searches vendor-completions under /usr, and site-functions under /usr/local.
zsh_folder = get_option('prefix') == '/usr' ? 'vendor-completions' : 'site-functions'
install_data('_cprof', install_dir: share / 'zsh' / zsh_folder)
