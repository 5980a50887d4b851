# Prints those statements of this version's install script that an update must run. See README.md.
#
# usage: awk -f replay.awk RELEASED_SCRIPT CURRENT_SCRIPT
#
# A statement begins in the first column. It ends with a line that ends in a semicolon, outside
# dollar quotes and BEGIN ATOMIC.

function track_dollar_quotes(line,    tag) {
	while (match(line, /\$[a-z]*\$/)) {
		tag = substr(line, RSTART, RLENGTH)
		line = substr(line, RSTART + RLENGTH)
		if (open_tag == "")
			open_tag = tag
		else if (open_tag == tag)
			open_tag = ""
	}
}

# Returns whether the released script has the same, which it notes while that is being read.
function was_released(key) {
	if (in_released)
		released[key] = 1
	return key in released
}

# The server records all of an object's privileges as the extension's own when a script grants
# one, and pg_dump then leaves the administrator's out. So a grant is repeated only for the
# internal routines and views, which the prologue has dropped.
function take_grant(text,    head, roles, objects, count, i, grant) {
	gsub(/[ \n]+/, " ", text)
	match(text, /^GRANT .* ON ((FUNCTION|PROCEDURE|SCHEMA) )?/)
	head = substr(text, 1, RLENGTH)
	text = substr(text, RLENGTH + 1)
	roles = substr(text, index(text, " TO "))
	count = split(substr(text, 1, index(text, " TO ") - 1), objects, ", ")
	for (i = 1; i <= count; i++) {
		grant = head objects[i] roles
		if (!was_released(grant) ||
		    !in_released && objects[i] ~ /^incql_internal\./ && !(("TABLE " objects[i]) in released))
			print grant
	}
}

function take(text,    words) {
	split(text, words, /[ (\n]+/)
	if (words[1] == "GRANT")
		take_grant(text)
	else if (text ~ /^CREATE (TABLE|TYPE|DOMAIN) /) {
		if (!was_released(words[2] " " words[3]))
			print text
	} else if (text ~ /^(CREATE (FUNCTION|PROCEDURE|AGGREGATE|VIEW) |COMMENT |DO \$replay\$)/) {
		sub(/^CREATE /, "CREATE OR REPLACE ", text)
		if (!in_released)
			print text
	} else if (!was_released(text))
		print text
}

FNR == 1 { in_released = NR == 1 }

statement == "" && /^(--|\\echo|$)/ { next }

{
	statement = statement (statement == "" ? "" : "\n") $0
	track_dollar_quotes($0)
	if (open_tag == "" && /BEGIN ATOMIC$/)
		in_atomic = 1
	if (/^END;$/)
		in_atomic = 0
	if (open_tag == "" && !in_atomic && /;$/) {
		take(statement)
		statement = ""
	}
}
