CREATE TABLE rocpd_string_a1 (id INTEGER PRIMARY KEY, string);
INSERT INTO rocpd_string_a1 VALUES (1, 'hipLaunchKernel'), (2, 'MEMORY_COPY_DEVICE_TO_HOST'), (3, 'MARKER_CORE_RANGE_API'), (4, 'roctxThreadRangeA');
CREATE TABLE rocpd_info_process_a1 (id INTEGER PRIMARY KEY, pid, command);
INSERT INTO rocpd_info_process_a1 VALUES (1, 41, './app');
CREATE TABLE rocpd_info_thread_a1 (id INTEGER PRIMARY KEY, tid);
INSERT INTO rocpd_info_thread_a1 VALUES (1, 42);
CREATE TABLE rocpd_info_agent_a1 (id INTEGER PRIMARY KEY, type, absolute_index, name, product_name, extdata);
INSERT INTO rocpd_info_agent_a1 VALUES (70, 'CPU', 0, 'cpu', 'cpu', '{}'), (72, 'GPU', 2, 'gfx90a', 'Test GPU', '{"cu_count": 4}');
CREATE TABLE rocpd_info_kernel_symbol_a1 (id INTEGER PRIMARY KEY, kernel_name, display_name);
INSERT INTO rocpd_info_kernel_symbol_a1 VALUES (3, '_Z5scalePfi.kd', 'scale(float*, int)');
CREATE TABLE rocpd_event_a1 (id INTEGER PRIMARY KEY, category_id, stack_id, correlation_id, extdata);
INSERT INTO rocpd_event_a1 VALUES (1, 3, 10, 0, '{"message": "step"}'), (2, NULL, 11, 0, '{}'), (3, NULL, 11, 0, '{}');
CREATE TABLE rocpd_region_a1 (pid, tid, start, end, name_id, event_id);
INSERT INTO rocpd_region_a1 VALUES (1, 1, 900000, 909500, 4, 1), (1, 1, 901000, 901500, 1, 2);
CREATE TABLE rocpd_kernel_dispatch_a1 (
    pid, agent_id, kernel_id, stream_id, start, end, workgroup_size_x, workgroup_size_y, workgroup_size_z,
    grid_size_x, grid_size_y, grid_size_z, event_id
);
INSERT INTO rocpd_kernel_dispatch_a1 VALUES (1, 72, 3, 1, 902001, 905002, 64, 1, 1, 256, 2, 1, 3);
CREATE TABLE rocpd_memory_copy_a1 (pid, start, end, name_id, dst_agent_id, src_agent_id, size);
INSERT INTO rocpd_memory_copy_a1 VALUES (1, 906500, 908000, 2, 70, 72, 4096);
CREATE TABLE rocpd_info_pmc_a1 (id INTEGER PRIMARY KEY, name);
INSERT INTO rocpd_info_pmc_a1 VALUES (5, 'SQ_WAVES');
CREATE TABLE rocpd_pmc_event_a1 (event_id, pmc_id, value);
INSERT INTO rocpd_pmc_event_a1 VALUES (3, 5, 3.0), (3, 5, 5.0);
