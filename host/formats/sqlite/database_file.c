#include "formats/sqlite/database_file.h"

#include "base/macros.h"

#include <errno.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SECTOR_BYTES = 4096
};

struct file {
    sqlite3_file base;
    int fd;
    int errnum; // of the last write that failed
};

static int fd_of(sqlite3_file *file)
{
    return KP_CONTAINER(file, struct file, base)->fd;
}

static int file_read(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset)
{
    ssize_t done = TEMP_FAILURE_RETRY(pread(fd_of(file), bytes, (size_t)size, offset));
    if (done < 0)
        return SQLITE_IOERR_READ;
    memset((char *)bytes + done, 0, (size_t)(size - done));
    return done < size ? SQLITE_IOERR_SHORT_READ : SQLITE_OK;
}

static int file_write(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    for (ssize_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(
            pwrite(fd_of(file), (const char *)bytes + done, (size_t)(size - done), offset + done));
        if (written < 0) {
            KP_CONTAINER(file, struct file, base)->errnum = errno;
            return errno == ENOSPC ? SQLITE_FULL : SQLITE_IOERR_WRITE;
        }
        done += written;
    }
    return SQLITE_OK;
}

static int file_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    return ftruncate(fd_of(file), size) == 0 ? SQLITE_OK : SQLITE_IOERR_TRUNCATE;
}

static int file_size(sqlite3_file *file, sqlite3_int64 *size)
{
    struct stat status;
    if (fstat(fd_of(file), &status) != 0)
        return SQLITE_IOERR_FSTAT;
    *size = status.st_size;
    return SQLITE_OK;
}

// Closing, and the traits of the device, of which it claims none.
static int file_nothing(sqlite3_file *file)
{
    (void)file;
    return 0;
}

// Locking, unlocking and syncing.
static int file_agree(sqlite3_file *file, int level)
{
    (void)file, (void)level;
    return SQLITE_OK;
}

static int file_is_reserved(sqlite3_file *file, int *reserved)
{
    (void)file;
    *reserved = 0;
    return SQLITE_OK;
}

static int file_control(sqlite3_file *file, int operation, void *argument)
{
    if (operation != SQLITE_FCNTL_LAST_ERRNO)
        return SQLITE_NOTFOUND;
    *(int *)argument = KP_CONTAINER(file, struct file, base)->errnum;
    return SQLITE_OK;
}

static int file_sector_size(sqlite3_file *file)
{
    (void)file;
    return SECTOR_BYTES;
}

static int vfs_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *granted)
{
    static const sqlite3_io_methods METHODS = {
        .iVersion = 1,
        .xClose = file_nothing,
        .xRead = file_read,
        .xWrite = file_write,
        .xTruncate = file_truncate,
        .xSync = file_agree,
        .xFileSize = file_size,
        .xLock = file_agree,
        .xUnlock = file_agree,
        .xCheckReservedLock = file_is_reserved,
        .xFileControl = file_control,
        .xSectorSize = file_sector_size,
        .xDeviceCharacteristics = file_nothing,
    };
    (void)vfs;
    file->pMethods = NULL;
    if (!(flags & SQLITE_OPEN_MAIN_DB))
        return SQLITE_CANTOPEN;
    *KP_CONTAINER(file, struct file, base) =
        (struct file){.base = {&METHODS}, .fd = (int)strtol(name, NULL, 10)};
    if (granted)
        *granted = flags;
    return SQLITE_OK;
}

static int vfs_access(sqlite3_vfs *vfs, const char *name, int flags, int *exists)
{
    (void)vfs, (void)name, (void)flags;
    *exists = 0;
    return SQLITE_OK;
}

static int vfs_delete(sqlite3_vfs *vfs, const char *name, int sync)
{
    (void)vfs, (void)name, (void)sync;
    return SQLITE_OK;
}

static int vfs_full_name(sqlite3_vfs *vfs, const char *name, int size, char *full)
{
    (void)vfs;
    sqlite3_snprintf(size, full, "%s", name);
    return SQLITE_OK;
}

const char *kp_database_descriptor_vfs(void)
{
    static sqlite3_vfs vfs;
    if (!vfs.zName) {
        // The time, random numbers and errno come from the usual one.
        vfs = *sqlite3_vfs_find(NULL);
        vfs.zName = "kperf-descriptor";
        vfs.szOsFile = sizeof(struct file);
        vfs.xOpen = vfs_open;
        vfs.xAccess = vfs_access;
        vfs.xDelete = vfs_delete;
        vfs.xFullPathname = vfs_full_name;
        sqlite3_vfs_register(&vfs, 0);
    }
    return vfs.zName;
}
