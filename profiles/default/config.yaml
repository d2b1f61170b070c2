# Found by a bare `snakemake`.
cores: all
keep-going: true # one bad scene does not cost the others
rerun-triggers: mtime # keys in file names already cover parameters, inputs and code
ignore-incomplete: true # outputs appear whole; forcing one anew would skip the steps after it
force-use-threads: true # the light steps share one interpreter; each solve gets its own
nolock: true # the study takes a lock of its own, which a killed run does not leave behind
scheduler: greedy
quiet: [rules, host]
