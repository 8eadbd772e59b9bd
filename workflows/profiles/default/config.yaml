# Few, since this often runs on a login node. `perflow process -- --cores 16` takes more.
cores: 4
# A batch that fails holds no other back.
keep-going: true
scheduler: greedy
drop-metadata: true
