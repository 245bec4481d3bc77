-- Every table, view and macro of this lake, for DuckDB. perfframe writes this file anew at each ingest.
--   In this folder:   duckdb -init lake.sql
--   From elsewhere:   SET VARIABLE lake = 'path/to/lake';  and then  .read path/to/lake/lake.sql
-- The views show what is committed now. Run the script again to see later ingests.

SET VARIABLE _lake = regexp_replace(coalesce(getvariable('lake'), '.'), '([*?[])', '[\1]', 'g') || '/';
SET VARIABLE _empty = [getvariable('_lake') || 'empty.parquet'];
SET VARIABLE _commits = (
    SELECT coalesce(list(getvariable('_lake') || 'log/' || parse_filename(file)), getvariable('_empty'))
    FROM glob(getvariable('_lake') || 'log/*') WHERE regexp_full_match(parse_filename(file), '[0-9a-f]{32}\.parquet')
);

CREATE OR REPLACE TEMP TABLE _log AS
    SELECT *, row_number() OVER (ORDER BY stamp, generation, part NULLS FIRST, outcome) AS age
    FROM read_parquet(getvariable('_commits'), hive_partitioning := false);

CREATE OR REPLACE TEMP TABLE _live AS
    SELECT *, count(*) OVER (PARTITION BY part) = part_runs AS whole
    FROM (
        FROM _log WHERE outcome IN ('ingested', 'removed')
        QUALIFY age = max(age) OVER (PARTITION BY input)
    )
    WHERE outcome = 'ingested';

CREATE OR REPLACE TEMP MACRO _files(of_table, of_whole_parts) AS coalesce((
    SELECT list(DISTINCT getvariable('_lake') || 'data/' || of_table || '/' || part || '.parquet')
    FROM _live WHERE list_contains(tables, of_table) AND whole = of_whole_parts
), getvariable('_empty'));

SET VARIABLE _runs_whole = _files('runs', true);

SET VARIABLE _runs_mixed = _files('runs', false);

CREATE OR REPLACE TEMP VIEW _runs AS
    FROM read_parquet(getvariable('_runs_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'path': {name: 'path', type: 'VARCHAR', default_value: NULL}, 'format': {name: 'format', type: 'VARCHAR', default_value: NULL}, 'producer': {name: 'producer', type: 'VARCHAR', default_value: NULL}, 'rank': {name: 'rank', type: 'BIGINT', default_value: NULL}, 'metadata': {name: 'metadata', type: 'VARCHAR', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_runs_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'path': {name: 'path', type: 'VARCHAR', default_value: NULL}, 'format': {name: 'format', type: 'VARCHAR', default_value: NULL}, 'producer': {name: 'producer', type: 'VARCHAR', default_value: NULL}, 'rank': {name: 'rank', type: 'BIGINT', default_value: NULL}, 'metadata': {name: 'metadata', type: 'VARCHAR', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _labels_whole = _files('labels', true);

SET VARIABLE _labels_mixed = _files('labels', false);

CREATE OR REPLACE TEMP VIEW "labels" AS
    FROM read_parquet(getvariable('_labels_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'key': {name: 'key', type: 'VARCHAR', default_value: NULL}, 'value': {name: 'value', type: 'VARCHAR', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_labels_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'key': {name: 'key', type: 'VARCHAR', default_value: NULL}, 'value': {name: 'value', type: 'VARCHAR', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _problems_whole = _files('problems', true);

SET VARIABLE _problems_mixed = _files('problems', false);

CREATE OR REPLACE TEMP VIEW "problems" AS
    FROM read_parquet(getvariable('_problems_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'kind': {name: 'kind', type: 'VARCHAR', default_value: NULL}, 'count': {name: 'count', type: 'BIGINT', default_value: NULL}, 'location': {name: 'location', type: 'VARCHAR', default_value: NULL}, 'message': {name: 'message', type: 'VARCHAR', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_problems_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'kind': {name: 'kind', type: 'VARCHAR', default_value: NULL}, 'count': {name: 'count', type: 'BIGINT', default_value: NULL}, 'location': {name: 'location', type: 'VARCHAR', default_value: NULL}, 'message': {name: 'message', type: 'VARCHAR', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true)
    UNION ALL (
        WITH latest AS (FROM _log QUALIFY age = max(age) OVER (PARTITION BY input))
        SELECT NULL, outcome, 1, input,
            cause || if(input IN (SELECT input FROM _live), '; the lake keeps the run of an earlier version', '')
        FROM latest WHERE outcome = 'set_aside'
        UNION ALL
        SELECT NULL, outcome, count(*), min(input), 'files are no profile; passed over'
        FROM latest WHERE outcome = 'not_a_profile' GROUP BY outcome
    );

SET VARIABLE _events_whole = _files('events', true);

SET VARIABLE _events_mixed = _files('events', false);

CREATE OR REPLACE TEMP VIEW "events" AS
    FROM read_parquet(getvariable('_events_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'event_id': {name: 'event_id', type: 'BIGINT', default_value: NULL}, 'ph': {name: 'ph', type: 'VARCHAR', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'cat': {name: 'cat', type: 'VARCHAR', default_value: NULL}, 'track_id': {name: 'track_id', type: 'BIGINT', default_value: NULL}, 'ts_ns': {name: 'ts_ns', type: 'BIGINT', default_value: NULL}, 'dur_ns': {name: 'dur_ns', type: 'BIGINT', default_value: NULL}, 'id': {name: 'id', type: 'VARCHAR', default_value: NULL}, 'scope': {name: 'scope', type: 'VARCHAR', default_value: NULL}, 'args': {name: 'args', type: 'VARCHAR', default_value: NULL}, 'extra': {name: 'extra', type: 'VARCHAR', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_events_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'event_id': {name: 'event_id', type: 'BIGINT', default_value: NULL}, 'ph': {name: 'ph', type: 'VARCHAR', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'cat': {name: 'cat', type: 'VARCHAR', default_value: NULL}, 'track_id': {name: 'track_id', type: 'BIGINT', default_value: NULL}, 'ts_ns': {name: 'ts_ns', type: 'BIGINT', default_value: NULL}, 'dur_ns': {name: 'dur_ns', type: 'BIGINT', default_value: NULL}, 'id': {name: 'id', type: 'VARCHAR', default_value: NULL}, 'scope': {name: 'scope', type: 'VARCHAR', default_value: NULL}, 'args': {name: 'args', type: 'VARCHAR', default_value: NULL}, 'extra': {name: 'extra', type: 'VARCHAR', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _tracks_whole = _files('tracks', true);

SET VARIABLE _tracks_mixed = _files('tracks', false);

CREATE OR REPLACE TEMP VIEW "tracks" AS
    FROM read_parquet(getvariable('_tracks_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'track_id': {name: 'track_id', type: 'BIGINT', default_value: NULL}, 'pid': {name: 'pid', type: 'VARCHAR', default_value: NULL}, 'tid': {name: 'tid', type: 'VARCHAR', default_value: NULL}, 'process_name': {name: 'process_name', type: 'VARCHAR', default_value: NULL}, 'thread_name': {name: 'thread_name', type: 'VARCHAR', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_tracks_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'track_id': {name: 'track_id', type: 'BIGINT', default_value: NULL}, 'pid': {name: 'pid', type: 'VARCHAR', default_value: NULL}, 'tid': {name: 'tid', type: 'VARCHAR', default_value: NULL}, 'process_name': {name: 'process_name', type: 'VARCHAR', default_value: NULL}, 'thread_name': {name: 'thread_name', type: 'VARCHAR', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _slices_whole = _files('slices', true);

SET VARIABLE _slices_mixed = _files('slices', false);

CREATE OR REPLACE TEMP VIEW "slices" AS
    FROM read_parquet(getvariable('_slices_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'slice_id': {name: 'slice_id', type: 'BIGINT', default_value: NULL}, 'track_id': {name: 'track_id', type: 'BIGINT', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'cat': {name: 'cat', type: 'VARCHAR', default_value: NULL}, 'ts_ns': {name: 'ts_ns', type: 'BIGINT', default_value: NULL}, 'dur_ns': {name: 'dur_ns', type: 'BIGINT', default_value: NULL}, 'self_ns': {name: 'self_ns', type: 'BIGINT', default_value: NULL}, 'depth': {name: 'depth', type: 'BIGINT', default_value: NULL}, 'parent_id': {name: 'parent_id', type: 'BIGINT', default_value: NULL}, 'end_event_id': {name: 'end_event_id', type: 'BIGINT', default_value: NULL}, 'args': {name: 'args', type: 'VARCHAR', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_slices_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'slice_id': {name: 'slice_id', type: 'BIGINT', default_value: NULL}, 'track_id': {name: 'track_id', type: 'BIGINT', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'cat': {name: 'cat', type: 'VARCHAR', default_value: NULL}, 'ts_ns': {name: 'ts_ns', type: 'BIGINT', default_value: NULL}, 'dur_ns': {name: 'dur_ns', type: 'BIGINT', default_value: NULL}, 'self_ns': {name: 'self_ns', type: 'BIGINT', default_value: NULL}, 'depth': {name: 'depth', type: 'BIGINT', default_value: NULL}, 'parent_id': {name: 'parent_id', type: 'BIGINT', default_value: NULL}, 'end_event_id': {name: 'end_event_id', type: 'BIGINT', default_value: NULL}, 'args': {name: 'args', type: 'VARCHAR', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _async_slices_whole = _files('async_slices', true);

SET VARIABLE _async_slices_mixed = _files('async_slices', false);

CREATE OR REPLACE TEMP VIEW "async_slices" AS
    FROM read_parquet(getvariable('_async_slices_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'event_id': {name: 'event_id', type: 'BIGINT', default_value: NULL}, 'track_id': {name: 'track_id', type: 'BIGINT', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'cat': {name: 'cat', type: 'VARCHAR', default_value: NULL}, 'id': {name: 'id', type: 'VARCHAR', default_value: NULL}, 'ts_ns': {name: 'ts_ns', type: 'BIGINT', default_value: NULL}, 'dur_ns': {name: 'dur_ns', type: 'BIGINT', default_value: NULL}, 'end_event_id': {name: 'end_event_id', type: 'BIGINT', default_value: NULL}, 'args': {name: 'args', type: 'VARCHAR', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_async_slices_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'event_id': {name: 'event_id', type: 'BIGINT', default_value: NULL}, 'track_id': {name: 'track_id', type: 'BIGINT', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'cat': {name: 'cat', type: 'VARCHAR', default_value: NULL}, 'id': {name: 'id', type: 'VARCHAR', default_value: NULL}, 'ts_ns': {name: 'ts_ns', type: 'BIGINT', default_value: NULL}, 'dur_ns': {name: 'dur_ns', type: 'BIGINT', default_value: NULL}, 'end_event_id': {name: 'end_event_id', type: 'BIGINT', default_value: NULL}, 'args': {name: 'args', type: 'VARCHAR', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _flows_whole = _files('flows', true);

SET VARIABLE _flows_mixed = _files('flows', false);

CREATE OR REPLACE TEMP VIEW "flows" AS
    FROM read_parquet(getvariable('_flows_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'cat': {name: 'cat', type: 'VARCHAR', default_value: NULL}, 'id': {name: 'id', type: 'VARCHAR', default_value: NULL}, 'ts_ns': {name: 'ts_ns', type: 'BIGINT', default_value: NULL}, 'end_ns': {name: 'end_ns', type: 'BIGINT', default_value: NULL}, 'from_slice_id': {name: 'from_slice_id', type: 'BIGINT', default_value: NULL}, 'to_slice_id': {name: 'to_slice_id', type: 'BIGINT', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_flows_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'cat': {name: 'cat', type: 'VARCHAR', default_value: NULL}, 'id': {name: 'id', type: 'VARCHAR', default_value: NULL}, 'ts_ns': {name: 'ts_ns', type: 'BIGINT', default_value: NULL}, 'end_ns': {name: 'end_ns', type: 'BIGINT', default_value: NULL}, 'from_slice_id': {name: 'from_slice_id', type: 'BIGINT', default_value: NULL}, 'to_slice_id': {name: 'to_slice_id', type: 'BIGINT', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _counters_whole = _files('counters', true);

SET VARIABLE _counters_mixed = _files('counters', false);

CREATE OR REPLACE TEMP VIEW "counters" AS
    FROM read_parquet(getvariable('_counters_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'event_id': {name: 'event_id', type: 'BIGINT', default_value: NULL}, 'track_id': {name: 'track_id', type: 'BIGINT', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'ts_ns': {name: 'ts_ns', type: 'BIGINT', default_value: NULL}, 'value': {name: 'value', type: 'DOUBLE', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_counters_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'event_id': {name: 'event_id', type: 'BIGINT', default_value: NULL}, 'track_id': {name: 'track_id', type: 'BIGINT', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'ts_ns': {name: 'ts_ns', type: 'BIGINT', default_value: NULL}, 'value': {name: 'value', type: 'DOUBLE', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _iterations_whole = _files('iterations', true);

SET VARIABLE _iterations_mixed = _files('iterations', false);

CREATE OR REPLACE TEMP VIEW "iterations" AS
    FROM read_parquet(getvariable('_iterations_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'iteration': {name: 'iteration', type: 'BIGINT', default_value: NULL}, 'network': {name: 'network', type: 'BIGINT', default_value: NULL}, 'step': {name: 'step', type: 'BIGINT', default_value: NULL}, 'ts_ns': {name: 'ts_ns', type: 'BIGINT', default_value: NULL}, 'dur_ns': {name: 'dur_ns', type: 'BIGINT', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_iterations_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'iteration': {name: 'iteration', type: 'BIGINT', default_value: NULL}, 'network': {name: 'network', type: 'BIGINT', default_value: NULL}, 'step': {name: 'step', type: 'BIGINT', default_value: NULL}, 'ts_ns': {name: 'ts_ns', type: 'BIGINT', default_value: NULL}, 'dur_ns': {name: 'dur_ns', type: 'BIGINT', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _operators_whole = _files('operators', true);

SET VARIABLE _operators_mixed = _files('operators', false);

CREATE OR REPLACE TEMP VIEW "operators" AS
    FROM read_parquet(getvariable('_operators_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'operator_id': {name: 'operator_id', type: 'BIGINT', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'op': {name: 'op', type: 'VARCHAR', default_value: NULL}, 'kind': {name: 'kind', type: 'VARCHAR', default_value: NULL}, 'backend': {name: 'backend', type: 'VARCHAR', default_value: NULL}, 'parent_id': {name: 'parent_id', type: 'BIGINT', default_value: NULL}, 'network': {name: 'network', type: 'BIGINT', default_value: NULL}, 'calls': {name: 'calls', type: 'DOUBLE', default_value: NULL}, 'time_ns': {name: 'time_ns', type: 'BIGINT', default_value: NULL}, 'macs': {name: 'macs', type: 'BIGINT', default_value: NULL}, 'bytes': {name: 'bytes', type: 'BIGINT', default_value: NULL}, 'input_shapes': {name: 'input_shapes', type: 'VARCHAR', default_value: NULL}, 'node': {name: 'node', type: 'VARCHAR', default_value: NULL}, 'workload': {name: 'workload', type: 'VARCHAR', default_value: NULL}, 'convolution_method': {name: 'convolution_method', type: 'VARCHAR', default_value: NULL}, 'params': {name: 'params', type: 'VARCHAR', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_operators_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'operator_id': {name: 'operator_id', type: 'BIGINT', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'op': {name: 'op', type: 'VARCHAR', default_value: NULL}, 'kind': {name: 'kind', type: 'VARCHAR', default_value: NULL}, 'backend': {name: 'backend', type: 'VARCHAR', default_value: NULL}, 'parent_id': {name: 'parent_id', type: 'BIGINT', default_value: NULL}, 'network': {name: 'network', type: 'BIGINT', default_value: NULL}, 'calls': {name: 'calls', type: 'DOUBLE', default_value: NULL}, 'time_ns': {name: 'time_ns', type: 'BIGINT', default_value: NULL}, 'macs': {name: 'macs', type: 'BIGINT', default_value: NULL}, 'bytes': {name: 'bytes', type: 'BIGINT', default_value: NULL}, 'input_shapes': {name: 'input_shapes', type: 'VARCHAR', default_value: NULL}, 'node': {name: 'node', type: 'VARCHAR', default_value: NULL}, 'workload': {name: 'workload', type: 'VARCHAR', default_value: NULL}, 'convolution_method': {name: 'convolution_method', type: 'VARCHAR', default_value: NULL}, 'params': {name: 'params', type: 'VARCHAR', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _timings_whole = _files('timings', true);

SET VARIABLE _timings_mixed = _files('timings', false);

CREATE OR REPLACE TEMP VIEW "timings" AS
    FROM read_parquet(getvariable('_timings_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'operator_id': {name: 'operator_id', type: 'BIGINT', default_value: NULL}, 'iteration': {name: 'iteration', type: 'BIGINT', default_value: NULL}, 'calls': {name: 'calls', type: 'BIGINT', default_value: NULL}, 'time_ns': {name: 'time_ns', type: 'BIGINT', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_timings_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'operator_id': {name: 'operator_id', type: 'BIGINT', default_value: NULL}, 'iteration': {name: 'iteration', type: 'BIGINT', default_value: NULL}, 'calls': {name: 'calls', type: 'BIGINT', default_value: NULL}, 'time_ns': {name: 'time_ns', type: 'BIGINT', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _operator_calls_whole = _files('operator_calls', true);

SET VARIABLE _operator_calls_mixed = _files('operator_calls', false);

CREATE OR REPLACE TEMP VIEW "operator_calls" AS
    FROM read_parquet(getvariable('_operator_calls_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'slice_id': {name: 'slice_id', type: 'BIGINT', default_value: NULL}, 'operator_id': {name: 'operator_id', type: 'BIGINT', default_value: NULL}, 'iteration': {name: 'iteration', type: 'BIGINT', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_operator_calls_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'slice_id': {name: 'slice_id', type: 'BIGINT', default_value: NULL}, 'operator_id': {name: 'operator_id', type: 'BIGINT', default_value: NULL}, 'iteration': {name: 'iteration', type: 'BIGINT', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _tensors_whole = _files('tensors', true);

SET VARIABLE _tensors_mixed = _files('tensors', false);

CREATE OR REPLACE TEMP VIEW "tensors" AS
    FROM read_parquet(getvariable('_tensors_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'operator_id': {name: 'operator_id', type: 'BIGINT', default_value: NULL}, 'role': {name: 'role', type: 'VARCHAR', default_value: NULL}, 'position': {name: 'position', type: 'BIGINT', default_value: NULL}, 'shape': {name: 'shape', type: 'BIGINT[]', default_value: NULL}, 'dtype': {name: 'dtype', type: 'VARCHAR', default_value: NULL}, 'bytes': {name: 'bytes', type: 'BIGINT', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_tensors_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'operator_id': {name: 'operator_id', type: 'BIGINT', default_value: NULL}, 'role': {name: 'role', type: 'VARCHAR', default_value: NULL}, 'position': {name: 'position', type: 'BIGINT', default_value: NULL}, 'shape': {name: 'shape', type: 'BIGINT[]', default_value: NULL}, 'dtype': {name: 'dtype', type: 'VARCHAR', default_value: NULL}, 'bytes': {name: 'bytes', type: 'BIGINT', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _operator_costs_whole = _files('operator_costs', true);

SET VARIABLE _operator_costs_mixed = _files('operator_costs', false);

CREATE OR REPLACE TEMP VIEW "operator_costs" AS
    FROM read_parquet(getvariable('_operator_costs_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'operator_id': {name: 'operator_id', type: 'BIGINT', default_value: NULL}, 'cost': {name: 'cost', type: 'VARCHAR', default_value: NULL}, 'expression': {name: 'expression', type: 'VARCHAR', default_value: NULL}, 'value': {name: 'value', type: 'BIGINT', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_operator_costs_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'operator_id': {name: 'operator_id', type: 'BIGINT', default_value: NULL}, 'cost': {name: 'cost', type: 'VARCHAR', default_value: NULL}, 'expression': {name: 'expression', type: 'VARCHAR', default_value: NULL}, 'value': {name: 'value', type: 'BIGINT', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _kernels_whole = _files('kernels', true);

SET VARIABLE _kernels_mixed = _files('kernels', false);

CREATE OR REPLACE TEMP VIEW "kernels" AS
    FROM read_parquet(getvariable('_kernels_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'kernel_id': {name: 'kernel_id', type: 'BIGINT', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'kind': {name: 'kind', type: 'VARCHAR', default_value: NULL}, 'device': {name: 'device', type: 'BIGINT', default_value: NULL}, 'stream': {name: 'stream', type: 'BIGINT', default_value: NULL}, 'ts_ns': {name: 'ts_ns', type: 'BIGINT', default_value: NULL}, 'dur_ns': {name: 'dur_ns', type: 'BIGINT', default_value: NULL}, 'launch_id': {name: 'launch_id', type: 'BIGINT', default_value: NULL}, 'operator_id': {name: 'operator_id', type: 'BIGINT', default_value: NULL}, 'iteration': {name: 'iteration', type: 'BIGINT', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_kernels_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'kernel_id': {name: 'kernel_id', type: 'BIGINT', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'kind': {name: 'kind', type: 'VARCHAR', default_value: NULL}, 'device': {name: 'device', type: 'BIGINT', default_value: NULL}, 'stream': {name: 'stream', type: 'BIGINT', default_value: NULL}, 'ts_ns': {name: 'ts_ns', type: 'BIGINT', default_value: NULL}, 'dur_ns': {name: 'dur_ns', type: 'BIGINT', default_value: NULL}, 'launch_id': {name: 'launch_id', type: 'BIGINT', default_value: NULL}, 'operator_id': {name: 'operator_id', type: 'BIGINT', default_value: NULL}, 'iteration': {name: 'iteration', type: 'BIGINT', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _onert_tracks_whole = _files('onert_tracks', true);

SET VARIABLE _onert_tracks_mixed = _files('onert_tracks', false);

CREATE OR REPLACE TEMP VIEW "onert_tracks" AS
    FROM read_parquet(getvariable('_onert_tracks_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'track_id': {name: 'track_id', type: 'BIGINT', default_value: NULL}, 'recorder': {name: 'recorder', type: 'BIGINT', default_value: NULL}, 'version': {name: 'version', type: 'BIGINT', default_value: NULL}, 'session': {name: 'session', type: 'BIGINT', default_value: NULL}, 'model': {name: 'model', type: 'BIGINT', default_value: NULL}, 'subgraph': {name: 'subgraph', type: 'BIGINT', default_value: NULL}, 'backend': {name: 'backend', type: 'VARCHAR', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_onert_tracks_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'track_id': {name: 'track_id', type: 'BIGINT', default_value: NULL}, 'recorder': {name: 'recorder', type: 'BIGINT', default_value: NULL}, 'version': {name: 'version', type: 'BIGINT', default_value: NULL}, 'session': {name: 'session', type: 'BIGINT', default_value: NULL}, 'model': {name: 'model', type: 'BIGINT', default_value: NULL}, 'subgraph': {name: 'subgraph', type: 'BIGINT', default_value: NULL}, 'backend': {name: 'backend', type: 'VARCHAR', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _snpe_entries_whole = _files('snpe_entries', true);

SET VARIABLE _snpe_entries_mixed = _files('snpe_entries', false);

CREATE OR REPLACE TEMP VIEW "snpe_entries" AS
    FROM read_parquet(getvariable('_snpe_entries_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'document': {name: 'document', type: 'BIGINT', default_value: NULL}, 'version': {name: 'version', type: 'BIGINT', default_value: NULL}, 'backend': {name: 'backend', type: 'VARCHAR', default_value: NULL}, 'label': {name: 'label', type: 'VARCHAR', default_value: NULL}, 'avg': {name: 'avg', type: 'BIGINT', default_value: NULL}, 'min': {name: 'min', type: 'BIGINT', default_value: NULL}, 'max': {name: 'max', type: 'BIGINT', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_snpe_entries_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'document': {name: 'document', type: 'BIGINT', default_value: NULL}, 'version': {name: 'version', type: 'BIGINT', default_value: NULL}, 'backend': {name: 'backend', type: 'VARCHAR', default_value: NULL}, 'label': {name: 'label', type: 'VARCHAR', default_value: NULL}, 'avg': {name: 'avg', type: 'BIGINT', default_value: NULL}, 'min': {name: 'min', type: 'BIGINT', default_value: NULL}, 'max': {name: 'max', type: 'BIGINT', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _evaluations_whole = _files('evaluations', true);

SET VARIABLE _evaluations_mixed = _files('evaluations', false);

CREATE OR REPLACE TEMP VIEW "evaluations" AS
    FROM read_parquet(getvariable('_evaluations_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'computes': {name: 'computes', type: 'DOUBLE', default_value: NULL}, 'algorithmic_computes': {name: 'algorithmic_computes', type: 'DOUBLE', default_value: NULL}, 'cycles': {name: 'cycles', type: 'BIGINT', default_value: NULL}, 'cycle_seconds': {name: 'cycle_seconds', type: 'DOUBLE', default_value: NULL}, 'latency_s': {name: 'latency_s', type: 'DOUBLE', default_value: NULL}, 'percent_utilization': {name: 'percent_utilization', type: 'DOUBLE', default_value: NULL}, 'percent_utilization_by_cycles': {name: 'percent_utilization_by_cycles', type: 'DOUBLE', default_value: NULL}, 'limiting_level': {name: 'limiting_level', type: 'VARCHAR', default_value: NULL}, 'layers': {name: 'layers', type: 'BIGINT', default_value: NULL}, 'area_varies': {name: 'area_varies', type: 'BOOLEAN', default_value: NULL}, 'variables': {name: 'variables', type: 'VARCHAR', default_value: NULL}, 'shape': {name: 'shape', type: 'VARCHAR', default_value: NULL}, 'mapping': {name: 'mapping', type: 'VARCHAR', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_evaluations_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'computes': {name: 'computes', type: 'DOUBLE', default_value: NULL}, 'algorithmic_computes': {name: 'algorithmic_computes', type: 'DOUBLE', default_value: NULL}, 'cycles': {name: 'cycles', type: 'BIGINT', default_value: NULL}, 'cycle_seconds': {name: 'cycle_seconds', type: 'DOUBLE', default_value: NULL}, 'latency_s': {name: 'latency_s', type: 'DOUBLE', default_value: NULL}, 'percent_utilization': {name: 'percent_utilization', type: 'DOUBLE', default_value: NULL}, 'percent_utilization_by_cycles': {name: 'percent_utilization_by_cycles', type: 'DOUBLE', default_value: NULL}, 'limiting_level': {name: 'limiting_level', type: 'VARCHAR', default_value: NULL}, 'layers': {name: 'layers', type: 'BIGINT', default_value: NULL}, 'area_varies': {name: 'area_varies', type: 'BOOLEAN', default_value: NULL}, 'variables': {name: 'variables', type: 'VARCHAR', default_value: NULL}, 'shape': {name: 'shape', type: 'VARCHAR', default_value: NULL}, 'mapping': {name: 'mapping', type: 'VARCHAR', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _components_whole = _files('components', true);

SET VARIABLE _components_mixed = _files('components', false);

CREATE OR REPLACE TEMP VIEW "components" AS
    FROM read_parquet(getvariable('_components_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'energy_j': {name: 'energy_j', type: 'DOUBLE', default_value: NULL}, 'area_m2': {name: 'area_m2', type: 'DOUBLE', default_value: NULL}, 'instances': {name: 'instances', type: 'BIGINT', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_components_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'energy_j': {name: 'energy_j', type: 'DOUBLE', default_value: NULL}, 'area_m2': {name: 'area_m2', type: 'DOUBLE', default_value: NULL}, 'instances': {name: 'instances', type: 'BIGINT', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _levels_whole = _files('levels', true);

SET VARIABLE _levels_mixed = _files('levels', false);

CREATE OR REPLACE TEMP VIEW "levels" AS
    FROM read_parquet(getvariable('_levels_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'kind': {name: 'kind', type: 'VARCHAR', default_value: NULL}, 'position': {name: 'position', type: 'BIGINT', default_value: NULL}, 'instances': {name: 'instances', type: 'BIGINT', default_value: NULL}, 'word_bits': {name: 'word_bits', type: 'BIGINT', default_value: NULL}, 'cycles': {name: 'cycles', type: 'BIGINT', default_value: NULL}, 'throttling': {name: 'throttling', type: 'DOUBLE', default_value: NULL}, 'energy_j': {name: 'energy_j', type: 'DOUBLE', default_value: NULL}, 'leakage_j': {name: 'leakage_j', type: 'DOUBLE', default_value: NULL}, 'area_m2': {name: 'area_m2', type: 'DOUBLE', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_levels_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'name': {name: 'name', type: 'VARCHAR', default_value: NULL}, 'kind': {name: 'kind', type: 'VARCHAR', default_value: NULL}, 'position': {name: 'position', type: 'BIGINT', default_value: NULL}, 'instances': {name: 'instances', type: 'BIGINT', default_value: NULL}, 'word_bits': {name: 'word_bits', type: 'BIGINT', default_value: NULL}, 'cycles': {name: 'cycles', type: 'BIGINT', default_value: NULL}, 'throttling': {name: 'throttling', type: 'DOUBLE', default_value: NULL}, 'energy_j': {name: 'energy_j', type: 'DOUBLE', default_value: NULL}, 'leakage_j': {name: 'leakage_j', type: 'DOUBLE', default_value: NULL}, 'area_m2': {name: 'area_m2', type: 'DOUBLE', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _accesses_whole = _files('accesses', true);

SET VARIABLE _accesses_mixed = _files('accesses', false);

CREATE OR REPLACE TEMP VIEW "accesses" AS
    FROM read_parquet(getvariable('_accesses_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'component': {name: 'component', type: 'VARCHAR', default_value: NULL}, 'dataspace': {name: 'dataspace', type: 'VARCHAR', default_value: NULL}, 'reads': {name: 'reads', type: 'BIGINT', default_value: NULL}, 'fills': {name: 'fills', type: 'BIGINT', default_value: NULL}, 'updates': {name: 'updates', type: 'BIGINT', default_value: NULL}, 'energy_j': {name: 'energy_j', type: 'DOUBLE', default_value: NULL}, 'utilized_instances': {name: 'utilized_instances', type: 'BIGINT', default_value: NULL}, 'reads_per_instance': {name: 'reads_per_instance', type: 'BIGINT', default_value: NULL}, 'fills_per_instance': {name: 'fills_per_instance', type: 'BIGINT', default_value: NULL}, 'updates_per_instance': {name: 'updates_per_instance', type: 'BIGINT', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_accesses_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'component': {name: 'component', type: 'VARCHAR', default_value: NULL}, 'dataspace': {name: 'dataspace', type: 'VARCHAR', default_value: NULL}, 'reads': {name: 'reads', type: 'BIGINT', default_value: NULL}, 'fills': {name: 'fills', type: 'BIGINT', default_value: NULL}, 'updates': {name: 'updates', type: 'BIGINT', default_value: NULL}, 'energy_j': {name: 'energy_j', type: 'DOUBLE', default_value: NULL}, 'utilized_instances': {name: 'utilized_instances', type: 'BIGINT', default_value: NULL}, 'reads_per_instance': {name: 'reads_per_instance', type: 'BIGINT', default_value: NULL}, 'fills_per_instance': {name: 'fills_per_instance', type: 'BIGINT', default_value: NULL}, 'updates_per_instance': {name: 'updates_per_instance', type: 'BIGINT', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _actions_whole = _files('actions', true);

SET VARIABLE _actions_mixed = _files('actions', false);

CREATE OR REPLACE TEMP VIEW "actions" AS
    FROM read_parquet(getvariable('_actions_whole'), hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'component': {name: 'component', type: 'VARCHAR', default_value: NULL}, 'action': {name: 'action', type: 'VARCHAR', default_value: NULL}, 'arguments': {name: 'arguments', type: 'VARCHAR', default_value: NULL}, 'energy_j': {name: 'energy_j', type: 'DOUBLE', default_value: NULL}})
    UNION ALL SELECT * EXCLUDE (_file) FROM read_parquet(getvariable('_actions_mixed'), filename := '_file', hive_partitioning := false, schema := MAP {'run_id': {name: 'run_id', type: 'BIGINT', default_value: NULL}, 'component': {name: 'component', type: 'VARCHAR', default_value: NULL}, 'action': {name: 'action', type: 'VARCHAR', default_value: NULL}, 'arguments': {name: 'arguments', type: 'VARCHAR', default_value: NULL}, 'energy_j': {name: 'energy_j', type: 'DOUBLE', default_value: NULL}}) AS stored
    SEMI JOIN _live ON _live.run_id = stored.run_id AND part = parse_filename(_file, true);

SET VARIABLE _label_columns = (
    SELECT string_agg(format(', max(value) FILTER (key = ''{}'') AS "{}"',
        replace(key, '''', ''''''), replace(key, '"', '""')), '' ORDER BY key)
    FROM (SELECT DISTINCT key FROM labels WHERE key <> 'rank')
);
CREATE OR REPLACE TEMP VIEW runs AS
    SELECT * EXCLUDE (_rank) REPLACE (coalesce(_rank::BIGINT, rank) AS rank)
    FROM _runs LEFT JOIN query(concat(
        'SELECT run_id, max(value) FILTER (key = ''rank'') AS _rank', getvariable('_label_columns'),
        ' FROM labels GROUP BY run_id'
    )) USING (run_id)
    ORDER BY path;
COMMENT ON VIEW runs IS 'One row per trace, profile, Timeloop output or plan, with one more column per label.';
COMMENT ON COLUMN runs."run_id" IS 'BLAKE2 hash of the absolute path or URI.';
COMMENT ON COLUMN runs."path" IS 'Absolute path or URI of the input.';
COMMENT ON COLUMN runs."format" IS 'The format that it was read as.';
COMMENT ON COLUMN runs."producer" IS 'The program that wrote it, where the file shows that.';
COMMENT ON COLUMN runs."rank" IS 'Rank in a distributed job: the label `rank`, else what the input says.';
COMMENT ON COLUMN runs."metadata" IS 'What the file says about the whole run, as JSON.';
COMMENT ON VIEW labels IS 'One row per label of a run.';
COMMENT ON COLUMN labels."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN labels."key" IS 'Name of the label.';
COMMENT ON COLUMN labels."value" IS 'Its value, always text.';
COMMENT ON VIEW problems IS 'One row per kind of anomaly in a run: all that was repaired, skipped or is suspect.';
COMMENT ON COLUMN problems."run_id" IS 'The run; null for files that were passed over or set aside.';
COMMENT ON COLUMN problems."kind" IS 'Stable name of the anomaly.';
COMMENT ON COLUMN problems."count" IS 'How often it occurs.';
COMMENT ON COLUMN problems."location" IS 'Where it first occurs.';
COMMENT ON COLUMN problems."message" IS 'What is wrong, and what was done about it.';
COMMENT ON VIEW events IS 'One row per raw trace event.';
COMMENT ON COLUMN events."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN events."event_id" IS 'Position in the file, from 0.';
COMMENT ON COLUMN events."ph" IS 'Phase: `X`, `B`, `E`, `C`, `M` and so on.';
COMMENT ON COLUMN events."name" IS 'Name as recorded.';
COMMENT ON COLUMN events."cat" IS 'Category as recorded; may be a comma list.';
COMMENT ON COLUMN events."track_id" IS 'The track, a row of `tracks`.';
COMMENT ON COLUMN events."ts_ns" IS 'Time, with `baseTimeNanoseconds` added.';
COMMENT ON COLUMN events."dur_ns" IS 'The `dur` field.';
COMMENT ON COLUMN events."id" IS 'The `id` field of async, flow and object events.';
COMMENT ON COLUMN events."scope" IS 'The `scope` field, which qualifies `id`.';
COMMENT ON COLUMN events."args" IS 'Arguments as JSON, exactly as written.';
COMMENT ON COLUMN events."extra" IS 'All other fields, as JSON.';
COMMENT ON VIEW tracks IS 'One row per (pid, tid).';
COMMENT ON COLUMN tracks."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN tracks."track_id" IS 'Number of the track, in order of appearance.';
COMMENT ON COLUMN tracks."pid" IS 'Process id as text.';
COMMENT ON COLUMN tracks."tid" IS 'Thread id as text.';
COMMENT ON COLUMN tracks."process_name" IS 'The last name given to the process.';
COMMENT ON COLUMN tracks."thread_name" IS 'The last name given to the thread.';
COMMENT ON VIEW slices IS 'One row per `X` event or B/E pair.';
COMMENT ON COLUMN slices."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN slices."slice_id" IS 'In a Chrome trace, the `event_id` of the `X` or `B` event.';
COMMENT ON COLUMN slices."track_id" IS 'The track, a row of `tracks`.';
COMMENT ON COLUMN slices."name" IS 'Name as recorded.';
COMMENT ON COLUMN slices."cat" IS 'Category as recorded; may be a comma list.';
COMMENT ON COLUMN slices."ts_ns" IS 'Start, with `baseTimeNanoseconds` added.';
COMMENT ON COLUMN slices."dur_ns" IS 'Duration; null if never closed.';
COMMENT ON COLUMN slices."self_ns" IS 'Duration outside the direct children.';
COMMENT ON COLUMN slices."depth" IS 'Number of slices around it on its track.';
COMMENT ON COLUMN slices."parent_id" IS 'The innermost slice around it.';
COMMENT ON COLUMN slices."end_event_id" IS 'The event that closed it, if one did.';
COMMENT ON COLUMN slices."args" IS 'Arguments of the begin and end events as JSON; the end''s win.';
COMMENT ON VIEW async_slices IS 'One row per b/e or S/F pair.';
COMMENT ON COLUMN async_slices."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN async_slices."event_id" IS 'The `b` or `S` event.';
COMMENT ON COLUMN async_slices."track_id" IS 'The track, a row of `tracks`.';
COMMENT ON COLUMN async_slices."name" IS 'Name as recorded.';
COMMENT ON COLUMN async_slices."cat" IS 'Category as recorded; may be a comma list.';
COMMENT ON COLUMN async_slices."id" IS 'The `id` or `id2` that ties the pair.';
COMMENT ON COLUMN async_slices."ts_ns" IS 'Start, with `baseTimeNanoseconds` added.';
COMMENT ON COLUMN async_slices."dur_ns" IS 'Duration; null if never closed.';
COMMENT ON COLUMN async_slices."end_event_id" IS 'The event that closed it, if one did.';
COMMENT ON COLUMN async_slices."args" IS 'Arguments of the begin and end events as JSON; the end''s win.';
COMMENT ON VIEW flows IS 'One row per link between slices.';
COMMENT ON COLUMN flows."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN flows."name" IS 'Name as recorded.';
COMMENT ON COLUMN flows."cat" IS 'Category as recorded; may be a comma list.';
COMMENT ON COLUMN flows."id" IS 'The `id` or `bind_id` that ties the link.';
COMMENT ON COLUMN flows."ts_ns" IS 'When it leaves; null if the trace lacks that end.';
COMMENT ON COLUMN flows."end_ns" IS 'When it arrives; null if the trace lacks that end.';
COMMENT ON COLUMN flows."from_slice_id" IS 'The slice that it leaves, if there is one.';
COMMENT ON COLUMN flows."to_slice_id" IS 'The slice that it reaches, if there is one.';
COMMENT ON VIEW counters IS 'One row per sample of a counter.';
COMMENT ON COLUMN counters."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN counters."event_id" IS 'The event that holds the sample.';
COMMENT ON COLUMN counters."track_id" IS 'The track, a row of `tracks`.';
COMMENT ON COLUMN counters."name" IS 'The series: the event''s name, its id if it has one, and the key in `args`.';
COMMENT ON COLUMN counters."ts_ns" IS 'Time of the sample.';
COMMENT ON COLUMN counters."value" IS 'The sample.';
COMMENT ON VIEW iterations IS 'One row per inference or training step.';
COMMENT ON COLUMN iterations."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN iterations."iteration" IS 'Its number in the run, from 0.';
COMMENT ON COLUMN iterations."network" IS 'Which network, where a run has several with iterations of their own.';
COMMENT ON COLUMN iterations."step" IS 'The number that the program gave it: N of `ProfilerStep#N`.';
COMMENT ON COLUMN iterations."ts_ns" IS 'Start.';
COMMENT ON COLUMN iterations."dur_ns" IS 'Duration.';
COMMENT ON VIEW operators IS 'One row per node of a model, in any runtime. Amounts are means per iteration, and none counts twice.';
COMMENT ON COLUMN operators."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN operators."operator_id" IS 'Number of the operator in its run.';
COMMENT ON COLUMN operators."name" IS 'Its name or path in the model.';
COMMENT ON COLUMN operators."op" IS 'What it does, in the runtime''s word.';
COMMENT ON COLUMN operators."kind" IS 'What it does, in our word: `conv`, `matmul` and so on.';
COMMENT ON COLUMN operators."backend" IS 'The backend or execution provider that ran it.';
COMMENT ON COLUMN operators."parent_id" IS 'The operator that it runs inside.';
COMMENT ON COLUMN operators."network" IS 'Which network, where a run has several with iterations of their own.';
COMMENT ON COLUMN operators."calls" IS 'Number of calls.';
COMMENT ON COLUMN operators."time_ns" IS 'Self time. For Arm NN layers on a GPU, the time of their kernels.';
COMMENT ON COLUMN operators."macs" IS 'Multiply-accumulates, where shapes or the runtime tell.';
COMMENT ON COLUMN operators."bytes" IS 'Size of its inputs, weights and outputs, where all are known.';
COMMENT ON COLUMN operators."input_shapes" IS 'Shapes of its inputs and weights, as JSON.';
COMMENT ON COLUMN operators."node" IS 'The runtime''s own id: tract''s qualified id, Arm NN''s GUID, or a node index.';
COMMENT ON COLUMN operators."workload" IS 'Arm NN: `Name` in the details.';
COMMENT ON COLUMN operators."convolution_method" IS 'Arm NN: `GEMM`, `Winograd` and so on.';
COMMENT ON COLUMN operators."params" IS 'Other parameters, as JSON.';
COMMENT ON VIEW timings IS 'One row per operator and iteration in which it ran.';
COMMENT ON COLUMN timings."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN timings."operator_id" IS 'The operator, a row of `operators`.';
COMMENT ON COLUMN timings."iteration" IS 'The iteration, a row of `iterations`; null outside all of them.';
COMMENT ON COLUMN timings."calls" IS 'Number of calls.';
COMMENT ON COLUMN timings."time_ns" IS 'Their self time.';
COMMENT ON VIEW operator_calls IS 'One row per slice that is a call of an operator.';
COMMENT ON COLUMN operator_calls."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN operator_calls."slice_id" IS 'The slice.';
COMMENT ON COLUMN operator_calls."operator_id" IS 'The operator, a row of `operators`.';
COMMENT ON COLUMN operator_calls."iteration" IS 'The iteration, a row of `iterations`; null outside all of them.';
COMMENT ON VIEW tensors IS 'One row per tensor of an operator.';
COMMENT ON COLUMN tensors."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN tensors."operator_id" IS 'The operator, a row of `operators`.';
COMMENT ON COLUMN tensors."role" IS '`input`, `output`, `weights` or `bias`.';
COMMENT ON COLUMN tensors."position" IS 'Its place among the operator''s inputs, or among its outputs.';
COMMENT ON COLUMN tensors."shape" IS 'Its dimensions.';
COMMENT ON COLUMN tensors."dtype" IS 'Element type, in the runtime''s word.';
COMMENT ON COLUMN tensors."bytes" IS 'Its size, where the type is known.';
COMMENT ON VIEW operator_costs IS 'One row per cost that tract states for an operator.';
COMMENT ON COLUMN operator_costs."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN operator_costs."operator_id" IS 'The operator, a row of `operators`.';
COMMENT ON COLUMN operator_costs."cost" IS 'The kind with its type, as `FMA(F32)`.';
COMMENT ON COLUMN operator_costs."expression" IS 'The amount as written; it may hold symbols.';
COMMENT ON COLUMN operator_costs."value" IS 'The amount; null until its symbols are bound.';
COMMENT ON VIEW kernels IS 'One row per piece of device work.';
COMMENT ON COLUMN kernels."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN kernels."kernel_id" IS 'In a Chrome trace, its `slice_id`.';
COMMENT ON COLUMN kernels."name" IS 'Name as recorded.';
COMMENT ON COLUMN kernels."kind" IS '`compute`, `communication` or `memory`.';
COMMENT ON COLUMN kernels."device" IS 'Device index.';
COMMENT ON COLUMN kernels."stream" IS 'Stream index.';
COMMENT ON COLUMN kernels."ts_ns" IS 'Start.';
COMMENT ON COLUMN kernels."dur_ns" IS 'Duration.';
COMMENT ON COLUMN kernels."launch_id" IS 'The slice of the host call that launched it.';
COMMENT ON COLUMN kernels."operator_id" IS 'The operator that launched it.';
COMMENT ON COLUMN kernels."iteration" IS 'The iteration of its launch.';
COMMENT ON VIEW onert_tracks IS 'One row per track of an onert trace, with what its `tid` spells out.';
COMMENT ON COLUMN onert_tracks."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN onert_tracks."track_id" IS 'The track, a row of `tracks`.';
COMMENT ON COLUMN onert_tracks."recorder" IS 'Position of its (session, model, subgraph) in the file, from 0.';
COMMENT ON COLUMN onert_tracks."version" IS 'onert''s schema: 1, 2 or 3.';
COMMENT ON COLUMN onert_tracks."session" IS 'Session index; null in schema 1.';
COMMENT ON COLUMN onert_tracks."model" IS 'Model index; null before schema 3.';
COMMENT ON COLUMN onert_tracks."subgraph" IS 'Subgraph index; null in schema 1.';
COMMENT ON COLUMN onert_tracks."backend" IS 'The backend; `runtime` for whole subgraphs.';
COMMENT ON VIEW snpe_entries IS 'One row per entry of an onert `trace.json` that was loaded by itself; `snpe_stats` includes them.';
COMMENT ON COLUMN snpe_entries."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN snpe_entries."document" IS 'Position of the JSON document in the file, from 0.';
COMMENT ON COLUMN snpe_entries."version" IS 'onert''s schema: 1, 2 or 3.';
COMMENT ON COLUMN snpe_entries."backend" IS 'The group in `Execution_Data`.';
COMMENT ON COLUMN snpe_entries."label" IS 'The entry''s key.';
COMMENT ON COLUMN snpe_entries."avg" IS 'Mean: microseconds, or the counter''s own unit under `memory`.';
COMMENT ON COLUMN snpe_entries."min" IS 'Minimum, in the same unit.';
COMMENT ON COLUMN snpe_entries."max" IS 'Maximum, in the same unit.';
COMMENT ON VIEW evaluations IS 'One row per Timeloop run: a layer on a design. After aggregation, one row per group of them.';
COMMENT ON COLUMN evaluations."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN evaluations."computes" IS 'Multiply-accumulates performed; in a sparse run, the actual count.';
COMMENT ON COLUMN evaluations."algorithmic_computes" IS 'The count before gating and skipping; null in a dense run.';
COMMENT ON COLUMN evaluations."cycles" IS 'Clock cycles.';
COMMENT ON COLUMN evaluations."cycle_seconds" IS 'Clock period; null in an aggregate that mixes clocks.';
COMMENT ON COLUMN evaluations."latency_s" IS 'Cycles times the clock period, summed in an aggregate.';
COMMENT ON COLUMN evaluations."percent_utilization" IS 'Use of the compute units, 0 to 100; aggregated by computes.';
COMMENT ON COLUMN evaluations."percent_utilization_by_cycles" IS 'The same, aggregated by cycles: the busy share.';
COMMENT ON COLUMN evaluations."limiting_level" IS 'The level with the most cycles; the innermost one of a tie.';
COMMENT ON COLUMN evaluations."layers" IS 'How many Timeloop runs the row stands for.';
COMMENT ON COLUMN evaluations."area_varies" IS 'True if those differ in area; the areas are then the last run''s.';
COMMENT ON COLUMN evaluations."variables" IS 'The specification''s variables, as JSON.';
COMMENT ON COLUMN evaluations."shape" IS 'The layer''s `problem.instance`, as JSON; see `layer_shapes`.';
COMMENT ON COLUMN evaluations."mapping" IS 'The loop nest, as in `map.txt`.';
COMMENT ON VIEW components IS 'One row per component of an evaluation: each level, network and entry of the area table (ART).';
COMMENT ON COLUMN components."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN components."name" IS 'Name of the component.';
COMMENT ON COLUMN components."energy_j" IS 'Energy of all instances, leakage included; null once cleared.';
COMMENT ON COLUMN components."area_m2" IS 'Area of all instances; null if unknown or cleared.';
COMMENT ON COLUMN components."instances" IS 'How many there are.';
COMMENT ON VIEW levels IS 'One row per level or network of a stats file, as printed. Combining components leaves it as it is.';
COMMENT ON COLUMN levels."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN levels."name" IS 'Name of the level or network.';
COMMENT ON COLUMN levels."kind" IS '`compute`, `storage` or `network`.';
COMMENT ON COLUMN levels."position" IS 'Its number: 0 is the compute level, then storage from the inside out.';
COMMENT ON COLUMN levels."instances" IS 'How many there are.';
COMMENT ON COLUMN levels."word_bits" IS 'Bits per word.';
COMMENT ON COLUMN levels."cycles" IS 'Cycles that the level needs.';
COMMENT ON COLUMN levels."throttling" IS 'Below 1 where the level''s bandwidth slows the run.';
COMMENT ON COLUMN levels."energy_j" IS 'The sum of its totals, leakage included.';
COMMENT ON COLUMN levels."leakage_j" IS 'The part that is leakage; null before Timeloop printed it.';
COMMENT ON COLUMN levels."area_m2" IS 'Area of all instances, according to the stats file.';
COMMENT ON VIEW accesses IS 'One row per storage level and dataspace that it keeps. Sparse runs give the actual counts.';
COMMENT ON COLUMN accesses."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN accesses."component" IS 'The storage level.';
COMMENT ON COLUMN accesses."dataspace" IS 'The tensor, such as `Weights`.';
COMMENT ON COLUMN accesses."reads" IS 'Words read, by all instances.';
COMMENT ON COLUMN accesses."fills" IS 'Words filled from the level above, by all instances.';
COMMENT ON COLUMN accesses."updates" IS 'Words updated from the level below, by all instances.';
COMMENT ON COLUMN accesses."energy_j" IS 'Energy of those accesses, without leakage, reduction and addressing.';
COMMENT ON COLUMN accesses."utilized_instances" IS 'The most instances in use; null in an aggregate.';
COMMENT ON COLUMN accesses."reads_per_instance" IS 'Reads as printed; null in an aggregate.';
COMMENT ON COLUMN accesses."fills_per_instance" IS 'Fills as printed; null in an aggregate.';
COMMENT ON COLUMN accesses."updates_per_instance" IS 'Updates as printed; null in an aggregate.';
COMMENT ON VIEW actions IS 'One row per priced action in the energy table (ERT). An action repeats with other arguments.';
COMMENT ON COLUMN actions."run_id" IS 'The run that the row belongs to.';
COMMENT ON COLUMN actions."component" IS 'Name of the component.';
COMMENT ON COLUMN actions."action" IS 'Name of the action, such as `read`.';
COMMENT ON COLUMN actions."arguments" IS 'What the price depends on, as JSON.';
COMMENT ON COLUMN actions."energy_j" IS 'Energy of one action; for storage, of a whole block of words.';

CREATE OR REPLACE TEMP MACRO arg(args, key) AS json_extract_string(args, '/' || replace(replace(key, '~', '~0'), '/', '~1'));
COMMENT ON MACRO arg IS 'The value of `key` in a JSON object, as text.';

CREATE OR REPLACE TEMP MACRO arg_int(args, key) AS
    CASE WHEN regexp_full_match(arg(args, key), '[-+]?[0-9]+') THEN try_cast(arg(args, key) AS BIGINT) END;
COMMENT ON MACRO arg_int IS 'The value of `key` as an integer, also if written as a string; null if it is none.';

CREATE OR REPLACE TEMP MACRO arg_float(args, key) AS try_cast(arg(args, key) AS DOUBLE);
COMMENT ON MACRO arg_float IS 'The value of `key` as a number, also if written as a string; null if it is none.';

CREATE OR REPLACE TEMP MACRO aggregate_rows(source, keys := ['name'], measure := 'dur_ns') AS TABLE
    SELECT
        COLUMNS(keys),
        count(*) AS count,
        sum(_value) AS sum,
        min(_value) AS min,
        max(_value) AS max,
        avg(_value) AS mean
    FROM (SELECT COLUMNS(keys), COLUMNS([measure]) AS _value FROM query_table(source))
    WHERE _value IS NOT NULL
    GROUP BY ALL;
COMMENT ON MACRO TABLE aggregate_rows IS 'Count, sum, min, max and mean of the column `measure` per `keys`, leaving out nulls.';

CREATE OR REPLACE TEMP MACRO _innermost(marks) AS TABLE
    SELECT lane, _at, end_at, end_ts - ts AS dur_ns, coalesce(end_name <> '' AND end_name IS DISTINCT FROM name, false) AS conflict
    FROM (
        SELECT *, lead(_at) OVER same_level AS end_at, lead(ts) OVER same_level AS end_ts, lead(name) OVER same_level AS end_name
        FROM (
            SELECT *, sum(if(begins, 1, -1)) OVER (PARTITION BY lane ORDER BY ts, _at ROWS UNBOUNDED PRECEDING) - begins::INT AS level
            FROM query_table(marks)
        )
        WINDOW same_level AS (PARTITION BY lane, level ORDER BY ts, _at)
    )
    WHERE begins AND end_at IS NOT NULL;

CREATE OR REPLACE TEMP MACRO pair_events(source, track := '^(run_id|track_id|pid|tid|_any)$', ts_column := 'ts_ns') AS TABLE
    WITH _numbered AS MATERIALIZED (
        SELECT *, row_number() OVER (ORDER BY row(*COLUMNS('^(event_id|_row)$'))) AS _at
        FROM (SELECT *, row_number() OVER () AS _row, 0 AS _any FROM query_table(source))
        WHERE ph IN ('B', 'E') AND COLUMNS([ts_column]) IS NOT NULL
    ),
    _marks AS (SELECT row(*COLUMNS(track)) AS lane, COLUMNS([ts_column]) AS ts, _at, ph = 'B' AS begins, name FROM _numbered),
    _plain AS (FROM _innermost(_marks)),
    _disputed AS (FROM _marks SEMI JOIN (FROM _plain WHERE conflict) USING (lane)),
    _named AS (SELECT * REPLACE (row(lane, name) AS lane) FROM _disputed WHERE name <> ''),
    _by_name AS (FROM _innermost(_named)),
    _left_over AS (FROM _disputed WHERE _at NOT IN (SELECT unnest([_at, end_at]) FROM _by_name)),
    _pairs AS (
        SELECT _at, dur_ns FROM _plain ANTI JOIN _disputed USING (_at)
        UNION ALL SELECT _at, dur_ns FROM _by_name
        UNION ALL SELECT _at, dur_ns FROM _innermost(_left_over)
    )
    SELECT * EXCLUDE (_at)
    FROM (SELECT COLUMNS(lambda c: c NOT IN ('dur_ns', '_row', '_any')) FROM _numbered WHERE ph = 'B')
    LEFT JOIN _pairs USING (_at)
    ORDER BY _at;
COMMENT ON MACRO TABLE pair_events IS 'The `B` rows of a relation with `ph`, `name` and a time, each with `dur_ns` until its `E`. `track` lists the columns that tell tracks apart.';

CREATE OR REPLACE TEMP MACRO _prefix_totals(source, name_column, measures, keys, separator, max_depth) AS TABLE
    WITH _names AS (
        SELECT COLUMNS(keys), COLUMNS([name_column])::VARCHAR AS _name, count(*) AS _nodes, sum(COLUMNS(measures))
        FROM (SELECT *, 0 AS _any FROM query_table(source))
        GROUP BY ALL
    ),
    _grouped AS (SELECT *, row(*COLUMNS(keys)) AS _group FROM _names),
    _separators AS (
        SELECT _group, coalesce(separator, if(slashes > dots, '/', '.')) AS _separator
        FROM (
            SELECT _group, count_if(contains(_name, '/')) AS slashes, count_if(contains(_name, '.') AND NOT contains(_name, '/')) AS dots
            FROM _grouped
            GROUP BY _group
        )
    ),
    _levels AS (
        SELECT *, unnest(range(1, least(len(_segments), max_depth) + 1)) AS depth
        FROM (SELECT *, list_filter(string_split(_name, _separator), lambda s: s <> '') AS _segments FROM _grouped JOIN _separators USING (_group))
    ),
    _totals AS (
        SELECT
            COLUMNS(keys), _separator, depth,
            list_reduce(_segments[:depth], lambda path, segment: path || _separator || segment) AS prefix,
            any_value(length(_segments[depth])) AS _last_length,
            sum(_nodes)::BIGINT AS nodes,
            sum(COLUMNS(measures))
        FROM _levels
        GROUP BY ALL
    )
    SELECT
        COLUMNS(keys), prefix, if(depth > 1, left(prefix, -_last_length - length(_separator)), NULL) AS parent, depth, nodes,
        COLUMNS(measures), replace(prefix, _separator, chr(1)) AS _order
    FROM _totals;

CREATE OR REPLACE TEMP MACRO group_by_prefix(
    source, name_column := 'name', measures := ['time_ns'], keys := '^(run_id|_any)$', separator := NULL, max_depth := NULL
) AS TABLE
    SELECT COLUMNS(lambda c: c NOT IN ('_any', '_order'))
    FROM _prefix_totals(source, name_column, measures, keys, separator, max_depth)
    ORDER BY COLUMNS(keys), _order;
COMMENT ON MACRO TABLE group_by_prefix IS 'Per `keys` (by default `run_id`) and prefix of whole segments: its `parent`, `depth`, `nodes` and the sum of each of `measures`. The separator is `/` or `.`, whichever the names use.';

CREATE OR REPLACE TEMP VIEW _onert_spans AS
    SELECT
        run_id, slice_id, end_event_id, name, ts_ns, dur_ns, session, model, subgraph,
        coalesce(recorder, 0) AS recorder,
        coalesce(version, 1) AS version,
        coalesce(backend, tid, '') AS backend
    FROM slices JOIN tracks USING (run_id, track_id) LEFT JOIN onert_tracks USING (run_id, track_id)
    WHERE end_event_id IS NOT NULL;

CREATE OR REPLACE TEMP VIEW _onert_samples AS
    SELECT c.run_id, coalesce(recorder, 0) AS recorder, name[:-7] AS name, event_id, ts_ns, value::BIGINT AS value
    FROM counters AS c
    ASOF LEFT JOIN (SELECT run_id, recorder, min(slice_id) AS first FROM _onert_spans GROUP BY ALL) AS r
        ON c.run_id = r.run_id AND event_id >= first
    WHERE ends_with(name, ' value') AND abs(value) < 2 ** 63;

CREATE OR REPLACE TEMP MACRO _onert_place(model, subgraph) AS
    concat('#' || model || ' model ', '$' || subgraph || ' subgraph ');

CREATE OR REPLACE TEMP MACRO snpe_summary(pooled := false, session_prefix := 'auto') AS TABLE
    WITH _totals AS (
        SELECT
            run_id, recorder, version, session, model, subgraph, backend, name,
            count(*) AS count, sum(dur_ns // 1000) AS total, min(dur_ns // 1000) AS min, max(dur_ns // 1000) AS max
        FROM _onert_spans
        GROUP BY ALL
    ),
    _prefixed AS (
        SELECT *, CASE session_prefix
            WHEN 'auto' THEN min(session) OVER same_run < max(session) OVER same_run
            WHEN 'after-first' THEN session <> arg_min(session, recorder) OVER same_run
            ELSE session_prefix = 'always'
        END AS has_prefix
        FROM _totals
        WINDOW same_run AS (PARTITION BY run_id)
    ),
    _entries AS (
        SELECT run_id, recorder, version, backend, CASE
            WHEN version = 1 THEN coalesce(name, '')
            WHEN backend = 'runtime' THEN 'Graph'
            ELSE concat(if(has_prefix, '$' || session || ' session ', ''), _onert_place(model, subgraph), regexp_replace(name, '^@', '$'))
        END AS label, count, total, min, max
        FROM _prefixed
        UNION ALL
        SELECT run_id, recorder, 1, 'memory', name, count(*), sum(value), min(value), max(value)
        FROM _onert_samples
        GROUP BY run_id, recorder, name
    )
    SELECT
        run_id,
        if(pooled, 0, recorder) AS document,
        max(max(version)) OVER (PARTITION BY run_id) AS version,
        backend,
        label,
        sum(count)::BIGINT AS count,
        sum(total)::BIGINT AS total,
        (sum(total) // sum(count))::BIGINT AS avg,
        min(min) AS min,
        max(max) AS max
    FROM _entries
    GROUP BY run_id, document, backend, label
    UNION ALL BY NAME FROM snpe_entries
    ORDER BY run_id, document, backend, label;
COMMENT ON MACRO TABLE snpe_summary IS '`snpe_stats` with options: `pooled` gives one document per run; `session_prefix` is `auto`, `always`, `never` or `after-first`.';

CREATE OR REPLACE TEMP VIEW snpe_stats AS FROM snpe_summary();
COMMENT ON VIEW snpe_stats IS 'The entries of onert''s SNPE summary, computed from B/E pairs and counters, or as loaded.';
COMMENT ON COLUMN snpe_stats.run_id IS 'The run.';
COMMENT ON COLUMN snpe_stats.document IS 'The recorder, which is one document of `trace.json`.';
COMMENT ON COLUMN snpe_stats.version IS 'onert''s schema: 1, 2 or 3.';
COMMENT ON COLUMN snpe_stats.backend IS 'The backend; `runtime` for whole subgraphs, `memory` for counters.';
COMMENT ON COLUMN snpe_stats.label IS 'The operator or counter, as onert spells it.';
COMMENT ON COLUMN snpe_stats.count IS 'Number of pairs or samples; null if loaded from a `trace.json`.';
COMMENT ON COLUMN snpe_stats.total IS 'Their sum: microseconds, or the counter''s own unit.';
COMMENT ON COLUMN snpe_stats.avg IS 'Their mean, rounded down.';
COMMENT ON COLUMN snpe_stats.min IS 'The least.';
COMMENT ON COLUMN snpe_stats.max IS 'The greatest.';

CREATE OR REPLACE TEMP VIEW _onert_rows AS
    WITH _memory AS (
        SELECT
            run_id, recorder, ts_ns,
            arg_max(value, event_id) FILTER (name = 'maxrss') AS rss,
            arg_max(value, event_id) FILTER (name = 'minflt') AS faults
        FROM _onert_samples
        GROUP BY ALL
    )
    SELECT
        s.*,
        max(slice_id) FILTER (backend = 'runtime') OVER so_far AS execution_id,
        least(b.rss, e.rss) AS rss_min, greatest(b.rss, e.rss) AS rss_max,
        least(b.faults, e.faults) AS faults_min, greatest(b.faults, e.faults) AS faults_max
    FROM _onert_spans AS s
    LEFT JOIN _memory AS b ON b.run_id = s.run_id AND b.recorder = s.recorder AND b.ts_ns = s.ts_ns
    LEFT JOIN _memory AS e ON e.run_id = s.run_id AND e.recorder = s.recorder AND e.ts_ns = s.ts_ns + dur_ns
    WINDOW so_far AS (PARTITION BY s.run_id, s.recorder ORDER BY slice_id ROWS UNBOUNDED PRECEDING)
    QUALIFY slice_id < max(end_event_id) FILTER (backend = 'runtime') OVER so_far;

CREATE OR REPLACE TEMP VIEW onert_executions AS
    SELECT
        run_id,
        execution_id AS slice_id,
        any_value(session) AS session,
        any_value(model) AS model,
        any_value(subgraph) AS subgraph,
        row_number() OVER (PARTITION BY run_id, recorder ORDER BY execution_id) - 1 AS execution,
        any_value(ts_ns) FILTER (backend = 'runtime') AS ts_ns,
        any_value(dur_ns) FILTER (backend = 'runtime') AS dur_ns,
        count(*) - 1 AS calls,
        coalesce(sum(dur_ns) FILTER (backend <> 'runtime'), 0)::BIGINT AS operator_ns
    FROM _onert_rows
    GROUP BY run_id, recorder, execution_id
    ORDER BY run_id, execution_id;
COMMENT ON VIEW onert_executions IS 'One row per execution of an onert subgraph.';
COMMENT ON COLUMN onert_executions.run_id IS 'The run.';
COMMENT ON COLUMN onert_executions.slice_id IS 'The subgraph''s slice.';
COMMENT ON COLUMN onert_executions.session IS 'Session index.';
COMMENT ON COLUMN onert_executions.model IS 'Model index; null before schema 3.';
COMMENT ON COLUMN onert_executions.subgraph IS 'Subgraph index.';
COMMENT ON COLUMN onert_executions.execution IS 'onert''s "Running count", from 0 for each subgraph.';
COMMENT ON COLUMN onert_executions.ts_ns IS 'Start.';
COMMENT ON COLUMN onert_executions.dur_ns IS 'Latency.';
COMMENT ON COLUMN onert_executions.calls IS 'Number of operator spans in it.';
COMMENT ON COLUMN onert_executions.operator_ns IS 'Their sum; with parallel backends it can exceed the latency.';

CREATE OR REPLACE TEMP MACRO _operator_totals(keys) AS TABLE
    SELECT * EXCLUDE (macs), time_ns / nullif(sum(time_ns) OVER (PARTITION BY run_id), 0) AS share, macs
    FROM (
        SELECT
            run_id,
            COLUMNS(keys),
            count(*) AS nodes,
            sum(calls) AS calls,
            sum(time_ns)::BIGINT AS time_ns,
            try_cast(sum(macs) AS BIGINT) AS macs
        FROM operators
        GROUP BY ALL
    )
    ORDER BY run_id, coalesce(time_ns, 0) DESC, COLUMNS(keys) DESC;

CREATE OR REPLACE TEMP VIEW op_stats AS FROM _operator_totals(['op']);
COMMENT ON VIEW op_stats IS 'One row per run and op, the most time-consuming first. Amounts are per iteration.';
COMMENT ON COLUMN op_stats.run_id IS 'The run.';
COMMENT ON COLUMN op_stats.op IS 'The runtime''s word for the operation.';
COMMENT ON COLUMN op_stats.nodes IS 'Number of operators, timed or not.';
COMMENT ON COLUMN op_stats.calls IS 'Their calls.';
COMMENT ON COLUMN op_stats.time_ns IS 'Their self time; null if none was timed.';
COMMENT ON COLUMN op_stats.share IS 'That time, as a fraction of all operators'' in the run.';
COMMENT ON COLUMN op_stats.macs IS 'Their MACs, as far as known.';

CREATE OR REPLACE TEMP VIEW kind_stats AS FROM _operator_totals(['kind']);
COMMENT ON VIEW kind_stats IS 'As `op_stats`, per run and kind, which compares across runtimes.';
COMMENT ON COLUMN kind_stats.run_id IS 'The run.';
COMMENT ON COLUMN kind_stats.kind IS 'Our word for the operation.';
COMMENT ON COLUMN kind_stats.nodes IS 'Number of operators.';
COMMENT ON COLUMN kind_stats.calls IS 'Their calls.';
COMMENT ON COLUMN kind_stats.time_ns IS 'Their self time.';
COMMENT ON COLUMN kind_stats.share IS 'That time, as a fraction of all operators'' in the run.';
COMMENT ON COLUMN kind_stats.macs IS 'Their MACs, as far as known.';

CREATE OR REPLACE TEMP VIEW shape_stats AS FROM _operator_totals(['op', 'input_shapes']);
COMMENT ON VIEW shape_stats IS 'As `op_stats`, per run, op and input shapes.';
COMMENT ON COLUMN shape_stats.run_id IS 'The run.';
COMMENT ON COLUMN shape_stats.op IS 'The runtime''s word for the operation.';
COMMENT ON COLUMN shape_stats.input_shapes IS 'Shapes of the inputs, as JSON.';
COMMENT ON COLUMN shape_stats.nodes IS 'Number of operators.';
COMMENT ON COLUMN shape_stats.calls IS 'Their calls.';
COMMENT ON COLUMN shape_stats.time_ns IS 'Their self time.';
COMMENT ON COLUMN shape_stats.share IS 'That time, as a fraction of all operators'' in the run.';
COMMENT ON COLUMN shape_stats.macs IS 'Their MACs, as far as known.';

CREATE OR REPLACE TEMP VIEW operator_stats AS
    SELECT run_id, operator_id, name, op, spread.* EXCLUDE (run_id, operator_id)
    FROM operators JOIN (
        SELECT
            run_id,
            operator_id,
            count(*) AS iterations,
            sum(time_ns)::BIGINT AS total_ns,
            avg(time_ns) AS mean_ns,
            min(time_ns) AS min_ns,
            max(time_ns) AS max_ns,
            quantile_cont(time_ns, 0.5) AS p50_ns,
            quantile_cont(time_ns, 0.99) AS p99_ns
        FROM timings
        WHERE iteration IS NOT NULL AND time_ns IS NOT NULL
        GROUP BY ALL
    ) AS spread USING (run_id, operator_id)
    ORDER BY run_id, total_ns DESC, operator_id;
COMMENT ON VIEW operator_stats IS 'One row per operator: the spread of its self time over the iterations in which it ran.';
COMMENT ON COLUMN operator_stats.run_id IS 'The run.';
COMMENT ON COLUMN operator_stats.operator_id IS 'The operator.';
COMMENT ON COLUMN operator_stats.name IS 'Its name.';
COMMENT ON COLUMN operator_stats.op IS 'Its op.';
COMMENT ON COLUMN operator_stats.iterations IS 'Number of iterations in which it ran.';
COMMENT ON COLUMN operator_stats.total_ns IS 'Sum over them.';
COMMENT ON COLUMN operator_stats.mean_ns IS 'Mean.';
COMMENT ON COLUMN operator_stats.min_ns IS 'Least.';
COMMENT ON COLUMN operator_stats.max_ns IS 'Greatest.';
COMMENT ON COLUMN operator_stats.p50_ns IS 'Median.';
COMMENT ON COLUMN operator_stats.p99_ns IS '99th percentile, interpolated.';

CREATE OR REPLACE TEMP VIEW iteration_stats AS
    SELECT
        run_id, iterations, entire_ns, p50_ns, operator_ns,
        if(entire_ns < operator_ns, 0, entire_ns - operator_ns) AS unaccounted_ns,
        unaccounted_ns / nullif(entire_ns, 0) AS unaccounted_share
    FROM (SELECT run_id, sum(time_ns)::BIGINT AS operator_ns FROM operators GROUP BY ALL)
    LEFT JOIN (
        SELECT run_id, sum(n)::BIGINT AS iterations, round(sum(mean))::BIGINT AS entire_ns, sum(median) AS p50_ns
        FROM (SELECT run_id, count(*) AS n, avg(dur_ns) AS mean, median(dur_ns) AS median FROM iterations GROUP BY run_id, network)
        GROUP BY ALL
    ) USING (run_id)
    ORDER BY run_id;
COMMENT ON VIEW iteration_stats IS 'One row per run with operators: the time of an iteration (one of each network), and what its operators leave unexplained.';
COMMENT ON COLUMN iteration_stats.run_id IS 'The run.';
COMMENT ON COLUMN iteration_stats.iterations IS 'Number of rows in `iterations`; tract gives one, its mean.';
COMMENT ON COLUMN iteration_stats.entire_ns IS 'Mean time of the entire network.';
COMMENT ON COLUMN iteration_stats.p50_ns IS 'Its median.';
COMMENT ON COLUMN iteration_stats.operator_ns IS 'Sum of the operators'' times; with parallel threads it can exceed the entire time.';
COMMENT ON COLUMN iteration_stats.unaccounted_ns IS 'Time not accounted for by operators, at least 0.';
COMMENT ON COLUMN iteration_stats.unaccounted_share IS 'That time, as a fraction of the entire time.';

CREATE OR REPLACE TEMP MACRO operator_prefixes(separator := NULL, max_depth := NULL) AS TABLE
    SELECT
        run_id, prefix, parent, depth, nodes,
        time_ns::BIGINT AS time_ns,
        time_ns / nullif((SELECT sum(o.time_ns) FROM operators AS o WHERE o.run_id = p.run_id), 0) AS share,
        try_cast(macs AS BIGINT) AS macs
    FROM _prefix_totals(operators, 'name', ['time_ns', 'macs'], ['run_id'], separator, max_depth) AS p
    ORDER BY run_id, _order;
COMMENT ON MACRO TABLE operator_prefixes IS '`prefix_stats` with a separator or a greatest depth of your choice.';

CREATE OR REPLACE TEMP VIEW prefix_stats AS FROM operator_prefixes();
COMMENT ON VIEW prefix_stats IS 'One row per run and prefix of the operators'' names, whole names included, in tree order.';
COMMENT ON COLUMN prefix_stats.run_id IS 'The run.';
COMMENT ON COLUMN prefix_stats.prefix IS 'The first segments of a name.';
COMMENT ON COLUMN prefix_stats.parent IS 'The prefix without its last segment.';
COMMENT ON COLUMN prefix_stats.depth IS 'Number of segments.';
COMMENT ON COLUMN prefix_stats.nodes IS 'Number of operators at or below it.';
COMMENT ON COLUMN prefix_stats.time_ns IS 'Their self time per iteration.';
COMMENT ON COLUMN prefix_stats.share IS 'That time, as a fraction of all operators'' in the run.';
COMMENT ON COLUMN prefix_stats.macs IS 'Their MACs, as far as known.';

CREATE OR REPLACE TEMP MACRO major_prefixes(min_share := 0.01, separator := NULL) AS TABLE
    WITH _all AS MATERIALIZED (SELECT *, row_number() OVER () AS _order FROM operator_prefixes(separator))
    SELECT run_id, prefix, parent, depth, nodes, time_ns, share
    FROM _all
    SEMI JOIN (SELECT run_id, parent AS prefix FROM _all) USING (run_id, prefix)
    JOIN iteration_stats USING (run_id)
    WHERE coalesce(time_ns, 0) >= min_share * coalesce(entire_ns, operator_ns)
    ORDER BY _order;
COMMENT ON MACRO TABLE major_prefixes IS '`prefix_summary` with a cut or a separator of your choice.';

CREATE OR REPLACE TEMP VIEW prefix_summary AS FROM major_prefixes();
COMMENT ON VIEW prefix_summary IS 'tract''s "By prefix": the rows of `prefix_stats` that have rows below them and take 1% or more of the entire time.';
COMMENT ON COLUMN prefix_summary.run_id IS 'The run.';
COMMENT ON COLUMN prefix_summary.prefix IS 'The first segments of a name.';
COMMENT ON COLUMN prefix_summary.parent IS 'The prefix without its last segment.';
COMMENT ON COLUMN prefix_summary.depth IS 'Number of segments.';
COMMENT ON COLUMN prefix_summary.nodes IS 'Number of operators at or below it.';
COMMENT ON COLUMN prefix_summary.time_ns IS 'Their self time per iteration.';
COMMENT ON COLUMN prefix_summary.share IS 'That time, as a fraction of all operators'' in the run.';

CREATE OR REPLACE TEMP VIEW cost_totals AS
    SELECT
        run_id,
        cost,
        count(*) AS nodes,
        if(count(value) = count(*), try_cast(sum(value) AS BIGINT), NULL) AS value,
        concat_ws('+', sum(value), string_agg(expression, '+' ORDER BY operator_id) FILTER (value IS NULL)) AS expression
    FROM operator_costs
    GROUP BY run_id, cost
    ORDER BY run_id, list_position(['Div', 'FMA', 'Buffer', 'Params'], split_part(cost, '(', 1)), cost;
COMMENT ON VIEW cost_totals IS 'tract''s "Cost summary": one row per run and kind of cost.';
COMMENT ON COLUMN cost_totals.run_id IS 'The run.';
COMMENT ON COLUMN cost_totals.cost IS 'The kind with its type, as `FMA(F32)`.';
COMMENT ON COLUMN cost_totals.nodes IS 'Number of operators that have it.';
COMMENT ON COLUMN cost_totals.value IS 'Its sum; null until all symbols are bound.';
COMMENT ON COLUMN cost_totals.expression IS 'The sum as text, with any symbols.';

CREATE OR REPLACE TEMP MACRO per_compute(amount, computes) AS amount / nullif(computes, 0);
COMMENT ON MACRO per_compute IS '`amount` divided by `computes`; null where that is 0.';

CREATE OR REPLACE TEMP MACRO _with_ratios(totals) AS TABLE
    SELECT
        *,
        computes / nullif(latency_s, 0) AS computes_per_second,
        computes / nullif(latency_s, 0) / nullif(area_m2, 0) AS computes_per_second_per_square_meter,
        computes / nullif(energy_j, 0) AS computes_per_joule,
        2 * computes_per_second / 1e12 AS tops,
        2 * computes_per_joule / 1e12 AS tops_per_w,
        2 * computes_per_second_per_square_meter / 1e18 AS tops_per_mm2,
        per_compute(energy_j, computes) * 1e15 AS fj_per_compute,
        energy_j * latency_s AS edp_js
    FROM query_table(totals);

CREATE OR REPLACE TEMP VIEW _evaluation_totals AS
    SELECT
        run_id, computes, algorithmic_computes, cycles, cycle_seconds,
        coalesce(cycles * cycle_seconds, latency_s) AS latency_s,
        energy_j, area_m2, percent_utilization,
        coalesce(percent_utilization_by_cycles, percent_utilization) AS percent_utilization_by_cycles,
        limiting_level, coalesce(layers, 1) AS layers, coalesce(area_varies, false) AS area_varies
    FROM evaluations
    LEFT JOIN (SELECT run_id, sum(energy_j) AS energy_j, sum(area_m2) AS area_m2 FROM components GROUP BY run_id) USING (run_id);

CREATE OR REPLACE TEMP VIEW evaluation_stats AS
    SELECT stats.* FROM _with_ratios(_evaluation_totals) AS stats LEFT JOIN runs USING (run_id) ORDER BY path NULLS FIRST, run_id;
COMMENT ON VIEW evaluation_stats IS 'One row per evaluation, with its totals and rates.';
COMMENT ON COLUMN evaluation_stats.run_id IS 'The evaluation.';
COMMENT ON COLUMN evaluation_stats.computes IS 'Multiply-accumulates performed.';
COMMENT ON COLUMN evaluation_stats.algorithmic_computes IS 'The count before gating and skipping; null in a dense run.';
COMMENT ON COLUMN evaluation_stats.cycles IS 'Clock cycles.';
COMMENT ON COLUMN evaluation_stats.cycle_seconds IS 'Clock period; null in an aggregate that mixes clocks.';
COMMENT ON COLUMN evaluation_stats.latency_s IS 'Seconds that the layer, or all layers in turn, take.';
COMMENT ON COLUMN evaluation_stats.energy_j IS 'The sum over the components.';
COMMENT ON COLUMN evaluation_stats.area_m2 IS 'The sum over the components; null if unknown.';
COMMENT ON COLUMN evaluation_stats.percent_utilization IS 'Use of the compute units, 0 to 100; aggregated by computes.';
COMMENT ON COLUMN evaluation_stats.percent_utilization_by_cycles IS 'The same, aggregated by cycles: the busy share.';
COMMENT ON COLUMN evaluation_stats.limiting_level IS 'The level with the most cycles.';
COMMENT ON COLUMN evaluation_stats.layers IS 'How many Timeloop runs the row stands for.';
COMMENT ON COLUMN evaluation_stats.area_varies IS 'True if those differ in area.';
COMMENT ON COLUMN evaluation_stats.computes_per_second IS 'Computes over latency.';
COMMENT ON COLUMN evaluation_stats.computes_per_second_per_square_meter IS 'That over area.';
COMMENT ON COLUMN evaluation_stats.computes_per_joule IS 'Computes over energy.';
COMMENT ON COLUMN evaluation_stats.tops IS '10^12 operations per second, at two operations per compute.';
COMMENT ON COLUMN evaluation_stats.tops_per_w IS 'TOPS per watt.';
COMMENT ON COLUMN evaluation_stats.tops_per_mm2 IS 'TOPS per square millimetre.';
COMMENT ON COLUMN evaluation_stats.fj_per_compute IS 'Femtojoules per compute.';
COMMENT ON COLUMN evaluation_stats.edp_js IS 'Energy-delay product: energy times latency, in joule-seconds.';

CREATE OR REPLACE TEMP VIEW component_stats AS
    SELECT
        run_id, name, instances,
        energy_j,
        per_compute(energy_j, computes) AS energy_j_per_compute,
        energy_j / nullif(sum(energy_j) OVER (PARTITION BY run_id), 0) AS energy_share,
        area_m2,
        per_compute(area_m2, computes) AS area_m2_per_compute,
        area_m2 / nullif(sum(area_m2) OVER (PARTITION BY run_id), 0) AS area_share
    FROM components LEFT JOIN evaluations USING (run_id);
COMMENT ON VIEW component_stats IS 'One row per component of an evaluation, per compute and as a share.';
COMMENT ON COLUMN component_stats.run_id IS 'The evaluation.';
COMMENT ON COLUMN component_stats.name IS 'Name of the component.';
COMMENT ON COLUMN component_stats.instances IS 'How many there are.';
COMMENT ON COLUMN component_stats.energy_j IS 'Energy of all instances.';
COMMENT ON COLUMN component_stats.energy_j_per_compute IS 'That over the evaluation''s computes.';
COMMENT ON COLUMN component_stats.energy_share IS 'Its part of the evaluation''s energy, 0 to 1.';
COMMENT ON COLUMN component_stats.area_m2 IS 'Area of all instances.';
COMMENT ON COLUMN component_stats.area_m2_per_compute IS 'That over the evaluation''s computes.';
COMMENT ON COLUMN component_stats.area_share IS 'Its part of the evaluation''s area, 0 to 1.';

CREATE OR REPLACE TEMP VIEW layer_shapes AS
    SELECT
        run_id,
        arg_int(shape, 'N') AS N,
        arg_int(shape, 'C') AS C,
        arg_int(shape, 'M') AS M,
        arg_int(shape, 'P') AS P,
        arg_int(shape, 'Q') AS Q,
        arg_int(shape, 'R') AS R,
        arg_int(shape, 'S') AS S,
        arg_int(shape, 'G') AS G,
        arg_int(shape, 'Wstride') AS Wstride,
        arg_int(shape, 'Hstride') AS Hstride,
        arg_int(shape, 'Wdilation') AS Wdilation,
        arg_int(shape, 'Hdilation') AS Hdilation
    FROM evaluations
    WHERE shape IS NOT NULL;
COMMENT ON VIEW layer_shapes IS 'One row per evaluation whose layer is known, in the usual dimensions of a convolution. One that the problem does not name is null; read others with `arg_int(shape, key)`.';
COMMENT ON COLUMN layer_shapes.run_id IS 'The evaluation.';
COMMENT ON COLUMN layer_shapes.N IS 'Batch size.';
COMMENT ON COLUMN layer_shapes.C IS 'Input channels.';
COMMENT ON COLUMN layer_shapes.M IS 'Output channels.';
COMMENT ON COLUMN layer_shapes.P IS 'Output width.';
COMMENT ON COLUMN layer_shapes.Q IS 'Output height.';
COMMENT ON COLUMN layer_shapes.R IS 'Filter width.';
COMMENT ON COLUMN layer_shapes.S IS 'Filter height.';
COMMENT ON COLUMN layer_shapes.G IS 'Groups.';
COMMENT ON COLUMN layer_shapes.Wstride IS 'Stride along P.';
COMMENT ON COLUMN layer_shapes.Hstride IS 'Stride along Q.';
COMMENT ON COLUMN layer_shapes.Wdilation IS 'Dilation along R.';
COMMENT ON COLUMN layer_shapes.Hdilation IS 'Dilation along S.';

CREATE OR REPLACE TEMP MACRO labelled(source) AS TABLE
    SELECT *
    FROM (SELECT * EXCLUDE (format, producer, rank, metadata) FROM runs) RIGHT JOIN query_table(source) USING (run_id)
    ORDER BY path NULLS FIRST, run_id;
COMMENT ON MACRO TABLE labelled IS 'Any relation that has `run_id`, with the path and labels of its runs, in their order.';

CREATE OR REPLACE TEMP VIEW _labelled_evaluations AS FROM labelled(evaluation_stats);

CREATE OR REPLACE TEMP MACRO _constant(value) AS if(min(value) = max(value) AND count(value) = count(*), min(value), NULL);

CREATE OR REPLACE TEMP MACRO aggregate_by(keys, source := '_labelled_evaluations') AS TABLE
    WITH _totals AS (
        SELECT
            COLUMNS(list_append(keys, '_any')),
            sum(_rows.computes) AS computes,
            if(count(_rows.algorithmic_computes) > 0, sum(coalesce(_rows.algorithmic_computes, _rows.computes)), NULL) AS algorithmic_computes,
            sum(_rows.cycles)::BIGINT AS cycles,
            _constant(_rows.cycle_seconds) AS cycle_seconds,
            sum(_rows.latency_s) AS latency_s,
            sum(_rows.energy_j) AS energy_j,
            arg_max_null(_rows.area_m2, _at) AS area_m2,
            per_compute(sum(_rows.percent_utilization * _rows.computes), sum(_rows.computes)) AS percent_utilization,
            sum(_rows.percent_utilization_by_cycles * _rows.cycles) / nullif(sum(_rows.cycles), 0) AS percent_utilization_by_cycles,
            _constant(_rows.limiting_level) AS limiting_level,
            sum(_rows.layers)::BIGINT AS layers,
            coalesce(
                bool_or(_rows.area_varies)
                OR count(_rows.area_m2) BETWEEN 1 AND count(*) - 1
                OR max(_rows.area_m2) - min(_rows.area_m2) > 1e-6 * max(_rows.area_m2),
                false
            ) AS area_varies,
            min(_at) AS _first
        FROM (SELECT *, row_number() OVER () AS _at, 0 AS _any FROM query_table(source)) AS _rows
        GROUP BY ALL
    )
    SELECT COLUMNS(lambda c: c NOT IN ('_any', '_first', 'cycle_seconds_1', 'limiting_level_1'))
    FROM _with_ratios(_totals)
    ORDER BY _first;
COMMENT ON MACRO TABLE aggregate_by IS 'The columns of `evaluation_stats` per list of labels `keys`, as if the layers ran in turn on one chip. `source` is any relation with those columns and the keys.';

CREATE OR REPLACE TEMP MACRO aggregate_components_by(keys, source := '_labelled_evaluations') AS TABLE
    WITH _members AS (
        SELECT
            run_id, COLUMNS(list_append(keys, '_any')),
            _at = max(_at) OVER same_keys AS _is_last, min(_at) OVER same_keys AS _first, sum(computes) OVER same_keys AS _computes
        FROM (
            SELECT *, row(*COLUMNS(list_append(keys, '_any'))) AS _group
            FROM (SELECT *, row_number() OVER () AS _at, 0 AS _any FROM query_table(source))
        )
        WINDOW same_keys AS (PARTITION BY _group)
    )
    SELECT * EXCLUDE (_any, _first)
    FROM (
        SELECT
            COLUMNS(list_append(keys, '_any')), _first, _name AS name,
            sum(_energy) AS energy_j,
            per_compute(sum(_energy), any_value(_computes)) AS energy_j_per_compute,
            max(_area) FILTER (_is_last) AS area_m2
        FROM _members JOIN (SELECT run_id, name AS _name, energy_j AS _energy, area_m2 AS _area FROM components) USING (run_id)
        GROUP BY ALL
    )
    ORDER BY _first, name;
COMMENT ON MACRO TABLE aggregate_components_by IS 'For the groups of `aggregate_by`, per component: the summed energy, that per compute, and the area in the last run.';

CREATE OR REPLACE TEMP VIEW slice_stats AS
    SELECT * EXCLUDE (quantiles), quantiles[1] AS p50_ns, quantiles[2] AS p99_ns
    FROM (
        SELECT
            run_id,
            name,
            count(*) AS count,
            sum(dur_ns)::BIGINT AS total_ns,
            sum(self_ns)::BIGINT AS self_ns,
            min(dur_ns) AS min_ns,
            max(dur_ns) AS max_ns,
            avg(dur_ns) AS mean_ns,
            quantile_cont(dur_ns, [0.5, 0.99]) AS quantiles
        FROM slices
        WHERE dur_ns IS NOT NULL
        GROUP BY ALL
    )
    ORDER BY total_ns DESC, name, run_id;
COMMENT ON VIEW slice_stats IS 'One row per run and slice name, over closed slices.';
COMMENT ON COLUMN slice_stats.run_id IS 'The run.';
COMMENT ON COLUMN slice_stats.name IS 'Slice name.';
COMMENT ON COLUMN slice_stats.count IS 'Number of slices.';
COMMENT ON COLUMN slice_stats.total_ns IS 'Sum of durations; recursion counts more than once.';
COMMENT ON COLUMN slice_stats.self_ns IS 'Sum of self times.';
COMMENT ON COLUMN slice_stats.min_ns IS 'Shortest duration.';
COMMENT ON COLUMN slice_stats.max_ns IS 'Longest duration.';
COMMENT ON COLUMN slice_stats.mean_ns IS 'Mean duration.';
COMMENT ON COLUMN slice_stats.p50_ns IS 'Median duration.';
COMMENT ON COLUMN slice_stats.p99_ns IS '99th percentile of the duration, interpolated.';

CREATE OR REPLACE TEMP VIEW counter_stats AS
    SELECT
        run_id,
        pid,
        name,
        count(*) AS count,
        min(value) AS min,
        max(value) AS max,
        avg(value) AS mean,
        arg_max(value, (ts_ns, event_id)) AS last
    FROM counters LEFT JOIN tracks USING (run_id, track_id)
    GROUP BY ALL
    ORDER BY run_id, name, pid;
COMMENT ON VIEW counter_stats IS 'One row per run, process and counter series.';
COMMENT ON COLUMN counter_stats.run_id IS 'The run.';
COMMENT ON COLUMN counter_stats.pid IS 'The process that the series belongs to.';
COMMENT ON COLUMN counter_stats.name IS 'The series.';
COMMENT ON COLUMN counter_stats.count IS 'Number of samples.';
COMMENT ON COLUMN counter_stats.min IS 'Least sample.';
COMMENT ON COLUMN counter_stats.max IS 'Greatest sample.';
COMMENT ON COLUMN counter_stats.mean IS 'Mean of the samples, not weighted by time.';
COMMENT ON COLUMN counter_stats.last IS 'Latest sample.';

CREATE OR REPLACE TEMP VIEW instants AS
    SELECT
        run_id,
        event_id,
        track_id,
        name,
        cat,
        ts_ns,
        CASE arg(extra, 's') WHEN 'g' THEN 'global' WHEN 'p' THEN 'process' ELSE 'thread' END AS scope,
        args
    FROM events
    WHERE ph IN ('i', 'I', 'R');
COMMENT ON VIEW instants IS 'One row per instant or mark event.';
COMMENT ON COLUMN instants.run_id IS 'The run.';
COMMENT ON COLUMN instants.event_id IS 'The event.';
COMMENT ON COLUMN instants.track_id IS 'Its track.';
COMMENT ON COLUMN instants.name IS 'Name as recorded.';
COMMENT ON COLUMN instants.cat IS 'Category as recorded.';
COMMENT ON COLUMN instants.ts_ns IS 'Its time.';
COMMENT ON COLUMN instants.scope IS '`thread`, `process` or `global`.';
COMMENT ON COLUMN instants.args IS 'Arguments as JSON.';

CREATE OR REPLACE TEMP MACRO _json_id(id) AS if(regexp_full_match(id, '0|-?[1-9][0-9]*'), id, to_json(id)::VARCHAR);

CREATE OR REPLACE TEMP MACRO _json_micros(ns) AS rtrim(rtrim((ns::DECIMAL(38, 0) * 0.001)::VARCHAR, '0'), '.');
