CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
INSERT INTO StringIds VALUES (1, 'scale(float*, int)'), (2, 'cudaLaunchKernel_v7000'), (3, 'cuLaunchKernel'), (4, 'step');
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId, returnValue);
INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (100, 400, 41 << 24 | 42, 11, 3, 0), (0, 500, 41 << 24 | 42, 11, 2, 0);
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (
    start, end, deviceId, streamId, correlationId, globalPid, demangledName, gridX, gridY, gridZ, blockX, blockY, blockZ
);
INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (1001, 4002, 0, 7, 11, 41 << 24, 1, 4, 2, 1, 64, 1, 1);
CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start, end, deviceId, streamId, correlationId, globalPid, bytes, copyKind, srcKind, dstKind);
INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES (5500, 7000, 0, 7, 11, 51 << 24, 4096, 2, 2, 1);
CREATE TABLE NVTX_EVENTS (start, end, eventType, text, globalTid, textId, domainId);
INSERT INTO NVTX_EVENTS VALUES
    (-1000, NULL, 75, 'app', 41 << 24 | 42, NULL, 1), (-1000, 8500, 59, NULL, 41 << 24 | 42, 4, 1),
    (-100, 600, 59, 'aten::mul, seq = 1, op_id = 5, sizes = [[8, 64], []]', 41 << 24 | 42, NULL, 0);
CREATE TABLE TARGET_INFO_CUDA_DEVICE (gpuId, cudaId, pid);
INSERT INTO TARGET_INFO_CUDA_DEVICE VALUES (2, 0, 41), (3, 0, 51);
CREATE TABLE TARGET_INFO_GPU (id, name, computeMajor, computeMinor);
INSERT INTO TARGET_INFO_GPU VALUES (2, 'Test GPU', 9, 0), (3, 'Other GPU', 8, 0);
CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE (start, end);
INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (7100, 7200);
