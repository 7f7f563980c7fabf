// How a path travels: a letter for its form, and its text up to a zero byte or the row's end.
//
// The kernel leads from a file up to the root, so the names of a path come last first, each with a
// slash after it: "/etc/passwd" is "Rpasswd/etc/".
#pragma once

enum {
    KP_PATH_BYTES = 4096,
    KP_NAME_BYTES = 256,
    // With room for a name that begins at its very end.
    KP_PATH_ROOM = KP_PATH_BYTES + KP_NAME_BYTES + 8,
};

enum kp_path_form {
    KP_PATH_ROOTED = 'R',
    KP_PATH_DELETED = 'D', // the same, of a file that no longer has that name
    KP_PATH_CUT = 'C',     // the first names are left out
    // A path as a program gave it, two slashes, and the names of the directory that it starts from.
    KP_PATH_GIVEN = 'G',
    // Of a pipe or the like: its file system's name and its own, each with a slash, and then its
    // inode number, four bits to a letter from 'a', the lowest first.
    KP_PATH_LABELLED = 'L',
};
