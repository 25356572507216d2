PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
BEGIN;
CREATE TABLE Events (Id INTEGER PRIMARY KEY, EventType INT, Name TEXT, Rc INT, Stream INT);
CREATE TABLE EventMalloc (Id INTEGER PRIMARY KEY, Stream INT, Ptr INT64, Size INT);
CREATE TABLE EventsMalloc (Id INTEGER PRIMARY KEY, Stream INT, Ptr INT64, Size INT, Dst INT64, Src INT64);
CREATE TABLE EventMemcpy (Id INTEGER PRIMARY KEY, Stream INT, Dst INT64, Src INT64, Size INT, Kind INT, HostData BLOB);
CREATE TABLE EventLaunch (
    Id INTEGER PRIMARY KEY, Stream INT, KernelName TEXT, NumX INT, NumY INT, NumZ INT, DimX INT, DimY INT, DimZ INT,
    SharedMem INT, ArgData BLOB
);
CREATE TABLE EventFree (Id INTEGER PRIMARY KEY, Stream INT, Ptr INT);
CREATE TABLE Code (Id INTEGER PRIMARY KEY, Path TEXT, Data BLOB);
CREATE TABLE ArgInfo (
    Id INTEGER PRIMARY KEY, KernelName TEXT, Ind INT, AddressSpace TEXT, Size INT, Offset INT, ValueKind TEXT,
    Access TEXT
);
