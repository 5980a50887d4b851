SELECT incql.declare_assertion('nightly');
SELECT incql.finish_run(run, covers_all => true)
FROM generate_series(1, 2) night, incql.start_run('nightly', 's' || night, 't' || night) run,
     incql.observe(run, 'nightly', 'complete', 'passed', 'verified');
SELECT incql.prune(clock_timestamp(), 'nightly');
SELECT incql.retire('nightly', 'no longer run');
