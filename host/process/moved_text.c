#include "process/moved_text.h"

#include "symbol/object/object.h"

bool kp_moved_text_may_be(const struct kp_mapped *mapped)
{
    return mapped->executable &&
           (kp_path_is_anonymous(mapped->path) || kp_path_is_memfd(mapped->path) ||
            (mapped->path[0] == '/' && strstr(mapped->path, "/libhugetlbfs.tmp.")));
}

bool kp_moved_text_piece(struct kp_module *module, const struct kp_mapped *part, uint64_t start,
                         uint64_t end, struct kp_mapping *piece)
{
    struct kp_mapped code;
    if (!kp_module_code_segment(module, part, &code))
        return false;
    *piece = (struct kp_mapping){.start = KP_MAX(start, code.start),
                                 .end = KP_MIN(end, code.end),
                                 .bias = code.start - code.file_offset,
                                 .module = module,
                                 .executable = true};
    return piece->start < piece->end;
}

void kp_moved_text_visit(const struct kp_mapped *mapped, void *context)
{
    struct kp_moved_text_scan *scan = context;
    if (scan->end && mapped->inode && mapped->file_offset > 0 &&
        !kp_path_is_anonymous(mapped->path) && !kp_path_is_memfd(mapped->path)) {
        struct kp_file *file = kp_opener_catch(scan->opener, mapped);
        struct kp_module *module = kp_modules_get(scan->modules, mapped, file);
        struct kp_mapping piece;
        if (kp_moved_text_piece(module, mapped, scan->start, scan->end, &piece))
            scan->found(piece, scan->context);
        kp_module_release(module);
        kp_file_release(file);
    }
    if (kp_moved_text_may_be(mapped)) {
        scan->start = scan->end ? scan->start : mapped->start;
        scan->end = mapped->end;
    } else if (mapped->inode) {
        scan->end = 0;
    }
}
