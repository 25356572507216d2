CREATE TABLE Events (Id INTEGER PRIMARY KEY, EventType INT, Name TEXT, Rc INT, Stream INT);
INSERT INTO Events VALUES (0, 2, 'hipMalloc', 0, 0), (4, 3, 'hipMemcpy', 0, 0), (5, 5, 'hipLaunchKernel', 0, -16), (9, 5, 'hipLaunchKernel', 98, 0);
CREATE TABLE EventMalloc (Id INTEGER PRIMARY KEY, Stream INT, Ptr INT64, Size INT);
INSERT INTO EventMalloc VALUES (0, 0, 140000000000000, -2147483648);
CREATE TABLE EventMemcpy (Id INTEGER PRIMARY KEY, Stream INT, Dst INT64, Src INT64, Size INT, Kind INT, HostData BLOB);
INSERT INTO EventMemcpy VALUES (4, 0, 140000000000000, 9000, 4096, 1, NULL);
CREATE TABLE EventLaunch (Id INTEGER PRIMARY KEY, KernelName TEXT, NumX INT, NumY INT, NumZ INT, DimX INT, DimY INT, DimZ INT);
INSERT INTO EventLaunch VALUES (5, '_Z5scalePfi', 4, 2, 1, 64, 1, 1), (9, 'missing', 1, 1, 1, 1, 1, 1);
