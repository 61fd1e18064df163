#compdef agentsbx
# The words are kept once, in the bash completion, which is installed under the same prefix.

local shared=${functions_source[_agentsbx]:h:h:h}/bash-completion/completions/agentsbx
(( $+functions[_agentsbx_candidates] )) || emulate sh -c '. "$shared"'

local -a candidates=($(_agentsbx_candidates "${(@)words[2,CURRENT]}"))
compadd -a candidates || _files
