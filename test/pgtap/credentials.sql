SELECT plan(41);

SELECT is(incql_internal.without_credentials(given), kept, given)
FROM (VALUES
    ('postgres://u:hunter2@h/db', 'postgres://h/db'),
    ('https://h/p?password=hunter2&x=1', 'https://h/p?password=&x=1'),
    ('host=h password=hun&ter;2 port=1', 'host=h password= port=1'),
    ('host=h password=hun\ ter2 port=1', 'host=h password= port=1'),
    (E'password\t=\thunter2 port=1', E'password\t= port=1'),
    ('Server=h;Password=hun ter2;User Id=u', 'Server=h;Password=;User Id=u'),
    ('Server=h;Pwd=hunter2;', 'Server=h;Pwd=;'),
    ('user=u pass=hunter2 DB_PASS=hunter2', 'user=u pass= DB_PASS='),
    ('h?o=password%3Dhunter2', 'h?o=password%3D'),
    ('f(password => ''hunter2'')', 'f(password =)'),
    ('{user:u, password:hunter2 }', '{user:u, password: }'),
    ('{"password":1234 }', '{"password": }'),
    ('{\"password\":\"hun ter2\"}', '{\"password\":}'),
    ('<password>hunter2</password>', '<password></password>'),
    ('Authorization: Bearer hunter2', 'Authorization:'),
    ('mysql --password hunter2 db', 'mysql --password  db'),
    ('OPTIONS (user ''u'', password ''hun''''ter2'')', 'OPTIONS (user ''u'', password )'),
    ('USER u IDENTIFIED BY hunter2', 'USER u IDENTIFIED BY '),
    ('dsn u:hun@ter2@tcp(h:3306)/db', 'dsn tcp(h:3306)/db'),
    ('jdbc:oracle:oci:u/hunter2@h', 'jdbc:oracle:oci:@h')
) AS forms (given, kept);

SELECT is(incql_internal.without_credentials(innocent), innocent, innocent)
FROM unnest(ARRAY[
    'abfss://container@account/path', 'http://h:8080/a@b', 'token:list', 'users.password:sequences',
    'profile:exact@1', 'bypass=1', 'the password is long', 'k IN (''password'' , ''x'')',
    'psql --no-password --list', '%3D', '=', ' ', '>', 'password=', 'password:']) AS innocent;

SET ROLE a_writer;
\set uri '''pg://u:hunter2@h/db'''
SELECT incql.declare_assertion('t', subjects => ARRAY[:uri], inputs => ARRAY[:uri], evidence => ARRAY[:uri]),
       incql.record_execution('j', 'failed', NULL, :uri, inputs => ARRAY[:uri], outputs => ARRAY[:uri]) \gset
SELECT is(incql.declare_snapshot('s', :uri, location => :uri), incql.declare_snapshot('s', :uri, location => :uri),
          'a snapshot with a password can be declared again');
SELECT incql.start_run('t', adapter => :uri, binding => jsonb_build_object(
    'urls', ARRAY[:uri], 'login', '{"password": ["hunter2"], "port": 1, "none": {}}'::jsonb)) \gset
SELECT is(binding, '{"urls": ["pg://h/db"], "login": {"password": "", "port": 1, "none": {}}}',
          'a binding keeps its shape') FROM incql.runs;
SELECT ok(record LIKE '%pg://h/db%' AND record NOT LIKE '%hunter2%', name || ' holds no password')
FROM (VALUES ('an assertion', (SELECT a::text FROM incql.assertions a)),
             ('a snapshot', (SELECT s::text FROM incql.snapshots s)),
             ('a run', (SELECT r::text FROM incql.runs r)),
             ('an execution', (SELECT e::text FROM incql.execution_observations e))) AS records (name, record);

SELECT * FROM finish();
