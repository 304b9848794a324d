# SPDX-License-Identifier: LGPL-2.1-or-later
#
# complete.zsh DIRECTORY TEXT: types the text and a tab into a zsh that has the directory's completions, and
# prints the line that results.
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -u -D"
zpty -w shell 'show() { print -r -- "<""<$BUFFER>"">" }; zle -N show; bindkey "^G" show; print RE""ADY'
zpty -r shell output '*READY*'
zpty -n -w shell "$2"$'\t\a'
zpty -r shell output '*<<*>>*'
zpty -d shell
print -r -- "${${output##*<<}%%>>*}"
