# The rules come with the installed unprism, so a newer one needs no change here.
# Rules of your own can follow.

from unprism.study.template import RULES

workflow.include(RULES, overwrite_default_target=True)
