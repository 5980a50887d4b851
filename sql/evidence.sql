-- The examples of docs/concepts.md and docs/evidence.md.
CREATE EXTENSION pg_incql_evidence;

SELECT incql.scope_name('EU/West'), incql.parent_scope('orders/region=EU%2FWest');

CREATE ROLE regress_nightly_job IN ROLE incql_verifier;

SELECT incql.declare_assertion('invoices', intent => 'the warehouse has every invoice',
                               subjects => '{erp.invoices,dw.invoices}', required_checks => '{rows}');
SELECT incql.declare_snapshot('erp@0620', authority => 'ERP export',
                              captured_at => '2026-06-20 02:00+00', capture_basis => 'connector_attested');
SELECT incql.start_run('invoices', source_snapshot => 'erp@0620', target_snapshot => 'dw@0620') AS run \gset
SELECT incql.observe(:run, 'invoices', 'running', 'undetermined', 'unknown', 'population',
                     expected_children => 3);

SELECT incql.observe(:run, 'invoices/month=04', 'complete', 'passed', 'verified', 'rows',
                     covered => 910, total => 910, idempotency_key => '04');
SELECT incql.observe(:run, 'invoices/month=05', 'complete', 'failed', 'verified', 'rows',
                     covered => 874, total => 874, fingerprint => 'missing:7731');
SELECT scope, lifecycle, outcome, assurance_summary FROM incql.project('invoices');

SELECT incql.observe(:run, 'invoices/month=06', 'complete', 'passed', 'sampled', 'rows',
                     covered => 50, total => 602);
SELECT incql.finish_run(:run, covers_all => true);

SELECT incql.start_run('invoices', 'erp@0620', 'dw@0620') AS run \gset
SELECT incql.observe(:run, 'invoices/month=06', 'complete', 'passed', 'verified', 'rows',
                     covered => 602, total => 602);

SELECT incql.gate('invoices');

SELECT incql.waive('invoices/month=05', reason => 'invoice 7731 was a test', evidence => 'TICKET-412',
                   expires_at => now() + '30 days') AS waiver \gset
SELECT incql.passes('invoices') AS strictly,
       incql.passes('invoices', accept => '{verified,waived}', max_age => '1 day') AS with_waivers;

SELECT incql.declare_assertion('payments');
SELECT incql.declare_assertion_set('month_end', '{invoices,payments}');
SELECT scope, lifecycle, outcome, assurance_summary FROM incql.project('month_end');

SELECT incql.revoke(:waiver, reason => 'the invoice was real');
SELECT scope, status, reason, evidence FROM incql.waivers;

SELECT scope, outcome, assurance_summary
FROM incql.project('invoices', as_of => now(), context => '{"source_snapshot": "erp@0620"}');
SELECT id, run_id, check_name, outcome, assurance, superseded_by
FROM incql.history WHERE scope = 'invoices/month=05' ORDER BY id;

SELECT incql.start_run('payments', adapter => 'loader') AS run \gset
SELECT incql.record_execution('load_payments', 'succeeded', :run) AS job \gset
SELECT incql.declare_quality_assertion('has_payer', 'dw.payments', 'payer is not null') AS rule \gset
SELECT incql.observe_quality(:rule, 'passed', execution => :job) AS result \gset
SELECT incql.observe(:run, 'payments', 'complete', 'passed', 'attested',
                     quality_observation => :result, execution => :job);
SELECT scope, lifecycle, outcome, assurance_summary FROM incql.current_state
WHERE assertion = 'payments';

DROP ROLE regress_nightly_job;
DROP EXTENSION pg_incql_evidence;
