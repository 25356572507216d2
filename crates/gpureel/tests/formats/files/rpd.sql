CREATE TABLE rocpd_string (id INTEGER PRIMARY KEY, string);
INSERT INTO rocpd_string VALUES (1, ''), (2, 'hipLaunchKernel'), (3, 'hipMemcpy'), (4, 'KernelExecution'),
    (5, 'CopyDeviceToHost'), (6, 'scale(float*, int)'), (7, 'UserMarker'), (8, 'step');
CREATE TABLE rocpd_api (id INTEGER PRIMARY KEY, pid, tid, start, end, apiName_id, args_id);
INSERT INTO rocpd_api VALUES (10, 41, 42, 900000, 909500, 7, 8), (11, 41, 42, 901000, 901500, 2, 1), (14, 41, 42, 906000, 909000, 3, 1);
CREATE TABLE rocpd_op (id INTEGER PRIMARY KEY, gpuId, queueId, start, end, description_id, opType_id);
INSERT INTO rocpd_op VALUES (1, 2, 0, 902001, 905002, 6, 4), (2, 2, 0, 906500, 908000, 1, 5);
CREATE TABLE rocpd_api_ops (api_id, op_id);
INSERT INTO rocpd_api_ops VALUES (11, 1), (14, 2);
CREATE TABLE rocpd_kernelapi (api_ptr_id, gridX, gridY, gridZ, workgroupX, workgroupY, workgroupZ);
INSERT INTO rocpd_kernelapi VALUES (11, 4, 2, 1, 64, 1, 1);
CREATE TABLE rocpd_copyapi (api_ptr_id, size);
INSERT INTO rocpd_copyapi VALUES (14, 4096);
CREATE TABLE rocpd_monitor (deviceType, deviceId, monitorType, start, end, value);
INSERT INTO rocpd_monitor VALUES ('gpu', 0, 'sclk', 900000, 909000, '800');
