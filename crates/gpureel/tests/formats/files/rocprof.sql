CREATE TABLE HIP (BeginNs, EndNs, pid, tid, Name, args, "Index");
INSERT INTO HIP VALUES
    (773900001000, 773900001500, 41, 42, 'hipLaunchKernel', '( stream(1))', 11),
    (773900006000, 773900009000, 41, 42, 'hipMemcpy', '( dst(0x1) src(0x2) sizeBytes(4096) kind(2))', 14);
CREATE TABLE OPS (BeginNs, EndNs, "dev-id", "queue-id", Name, pid, tid, "Index");
INSERT INTO OPS VALUES (773900002001, 773900005002, 2, 0, 'scale(float*, int)', 41, 42, 11);
CREATE TABLE COPY (BeginNs, EndNs, "dev-id", "queue-id", Name, pid, tid, "Index");
INSERT INTO COPY VALUES (773900006500, 773900008000, 2, 0, 'CopyDeviceToHost', 41, 42, 14);
CREATE TABLE rocTX (BeginNs, EndNs, pid, tid, Name);
INSERT INTO rocTX VALUES (773900000000, 773900009500, 41, 42, 'step');
