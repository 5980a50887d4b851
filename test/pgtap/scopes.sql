SELECT plan(37);

SELECT lives_ok(format('SELECT %L::incql.scope', scope), format('%L is a scope', scope))
FROM unnest(ARRAY['a', 'a/b', 'a/day=1/x=2', 'a/k=', 'a/k=%NULL', 'a/k=%2F%3D%25', 'é b/ü=日本']) scope;
SELECT refuses(format('SELECT %L::incql.scope', scope), '22P02', to_json(scope) || ' is not')
FROM unnest(ARRAY['', '/', 'a/', '/a', 'a//b', 'a=1', 'a/=1', 'a/k=1=2', 'a/k=5%', 'a/k=%2f',
                  'a/k=%41', 'a/k=%00', 'a/%NULL', 'a/k=%NULLx', E'a/k=\n']) scope;
SELECT lives_ok($$SELECT repeat('x', 2000)::incql.scope, ('a' || repeat('/b', 15))::incql.scope$$,
                'the longest and the deepest scope');
SELECT refuses($$SELECT repeat('x', 2001)::incql.scope$$, '54000', 'one byte more');
SELECT refuses($$SELECT ('a' || repeat('/b', 16))::incql.scope$$, '54000', 'one segment more');

SELECT is(incql.scope_name(E'a/b=c%d\te'), 'a%2Fb%3Dc%25d%09e', 'scope_name escapes');
SELECT is(incql.scope_name('%NULL'), '%25NULL', 'no text is taken for NULL');
SELECT is(count(DISTINCT incql.scope_name(chr(n))::incql.scope), 300::bigint,
          'every character has a spelling of its own') FROM generate_series(1, 300) n;
SELECT is(incql.scope_name(repeat('é', 120)), repeat('é', 120), '120 characters stay whole');
SELECT matches(incql.scope_name(repeat('é', 121))::incql.scope::text, '^é{40}%#[0-9a-f]{32}$',
               'more are cut, and hashed');
SELECT isnt(incql.scope_name(repeat('x', 200) || 'a'), incql.scope_name(repeat('x', 200) || 'b'),
            'so they stay apart');
SELECT is(incql.parent_scope('a/b=%2F/c'), 'a/b=%2F', 'a parent');
SELECT is(incql.parent_scope('a'), NULL, 'a root has none');

SELECT new_run('a') AS run \gset
SELECT count(verdict(:run, scope, 'passed')) FROM unnest('{a/b-1,a/b/c}'::text[]) scope \gset
SELECT is(ARRAY(SELECT scope FROM incql.project('a')) COLLATE "default", '{a,a/b,a/b-1,a/b/c}',
          'project() lists each scope before its children');
SELECT is(count(*), 3::bigint, 'LIKE works on the view') FROM incql.current_state WHERE scope LIKE 'a/%';
SELECT is(count(*), 1::bigint, 'and a varchar on the table')
FROM incql.observations WHERE scope = 'a/b-1'::varchar;
SELECT lives_ok(format($$SELECT verdict(%s, 'a/' || left(string_agg(md5(n::text), ''), 1998), 'passed')
                         FROM generate_series(1, 70) n$$, :run), 'the longest scope fits the indexes');

SELECT * FROM finish();
