#include "symbol/dwarf/sites.h"

#include "base/map.h"
#include "symbol/dwarf/types.h"
#include "symbol/dwarf/units.h"

#include <dwarf.h>
#include <string.h>

#define MAX_DEPTH 128

struct search {
    struct kp_source_index *index;
    const char *name; // of the function or the file
    unsigned line;
    unsigned next_line;
    bool is_strict; // a place must be in a function that is declared above the line, in its file
    struct kp_map copies; // the functions and inlined calls in which the line was found
    kp_site_visitor *visit;
    void *context;
};

// The linker leaves the entries of code that it drops, with addresses that may be another's.
static bool find_function(const struct search *search, const Dwarf_Die *within, uint64_t vaddr,
                          Dwarf_Die *function)
{
    return kp_units_function(search->index, vaddr, function) && function->cu == within->cu;
}

// GCC may put the entry where none of the call's code is, and then none of its variables are known.
static bool entry_of(Dwarf_Die *call, Dwarf_Addr *vaddr)
{
    if (dwarf_entrypc(call, vaddr) == 0 && dwarf_haspc(call, *vaddr) == 1)
        return true;
    Dwarf_Addr base, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(call, at, &base, vaddr, &end)) > 0;) {
        if (*vaddr < end)
            return true;
    }
    return false;
}

static void find_calls(struct search *search, Dwarf_Die *parent, int depth)
{
    Dwarf_Die entry, function;
    for (int is_last = dwarf_child(parent, &entry); !is_last;
         is_last = dwarf_siblingof(&entry, &entry)) {
        if (dwarf_tag(&entry) == DW_TAG_inlined_subroutine) {
            Dwarf_Attribute attribute;
            Dwarf_Addr vaddr;
            const char *name =
                dwarf_formstring(kp_units_attribute(search->index, entry, DW_AT_name, &attribute));
            if (name && strcmp(name, search->name) == 0 && entry_of(&entry, &vaddr) &&
                find_function(search, &entry, vaddr, &function))
                search->visit(vaddr, search->context);
        }
        if (depth < MAX_DEPTH)
            find_calls(search, &entry, depth + 1);
    }
}

static void find_calls_in_unit(Dwarf_Die *root, void *search)
{
    find_calls(search, root, 0);
}

void kp_dwarf_inlined_calls(struct kp_types *types, const char *name, kp_site_visitor *visit,
                            void *context)
{
    struct search search = {kp_dwarf_index(types), name, .visit = visit, .context = context};
    kp_units_each(search.index, find_calls_in_unit, &search);
}

static bool is_named(const char *path, const char *name)
{
    size_t size = strlen(path), tail = strlen(name);
    return size >= tail && strcmp(path + size - tail, name) == 0 &&
           (size == tail || path[size - tail - 1] == '/');
}

// A row's file may be given from the unit's directory.
static bool is_in_file(Dwarf_Line *row, const char *name)
{
    const char *path = dwarf_linesrc(row, NULL, NULL);
    return path &&
           (is_named(path, name) || (path[0] != '/' && name[0] == '/' && is_named(name, path)));
}

// The function or inlined call at `vaddr` that the line is of. Its statement can begin with the
// code of a call that was inlined into it.
static Dwarf_Die copy_at(const struct search *search, Dwarf_Die scope, uint64_t vaddr)
{
    Dwarf_Die copy = scope;
    Dwarf_Die entry;
    for (int depth = 0, is_last = dwarf_child(&scope, &entry); !is_last && depth < MAX_DEPTH;) {
        if (dwarf_haspc(&entry, vaddr) != 1) {
            is_last = dwarf_siblingof(&entry, &entry);
            continue;
        }
        Dwarf_Attribute attribute;
        Dwarf_Word called = 0;
        dwarf_formudata(dwarf_attr(&entry, DW_AT_call_line, &attribute), &called);
        if (called == search->line)
            break;
        copy = dwarf_tag(&entry) == DW_TAG_inlined_subroutine ? entry : copy;
        scope = entry;
        is_last = dwarf_child(&scope, &entry);
        depth++;
    }
    return copy;
}

static bool may_hold(const struct search *search, Dwarf_Die *function, Dwarf_Line *row)
{
    const char *path = dwarf_decl_file(function);
    int declared = 0;
    dwarf_decl_line(function, &declared);
    return !search->is_strict || ((unsigned)declared <= search->line &&
                                  (!path || strcmp(path, dwarf_linesrc(row, NULL, NULL)) == 0));
}

// GCC may mark an inlined statement at an instruction of its caller, where none of its variables
// are known. Its next instruction then stands in. libdw has the rows in order of address, and
// unlike lines.h says which begin a statement.
static void find_line_in_unit(Dwarf_Die *root, void *context)
{
    struct search *search = context;
    Dwarf_Lines *rows;
    size_t count;
    bool is_owed = false;
    if (dwarf_getsrclines(root, &rows, &count) != 0)
        return;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        Dwarf_Addr vaddr = 0;
        Dwarf_Die function;
        int number = 0;
        bool is_statement = false, is_end = true;
        dwarf_lineno(row, &number);
        dwarf_lineaddr(row, &vaddr);
        dwarf_linebeginstatement(row, &is_statement);
        dwarf_lineendsequence(row, &is_end);
        unsigned line = (unsigned)number;
        if (line < search->line || (search->next_line && line > search->next_line) ||
            !(is_statement || (is_owed && line == search->line)) || is_end ||
            !is_in_file(row, search->name) || !find_function(search, root, vaddr, &function))
            continue;
        search->next_line = line;
        if (line != search->line)
            continue;
        Dwarf_Die copy = copy_at(search, function, vaddr);
        is_owed = !may_hold(search, &copy, row);
        if (!is_owed && kp_map_put(&search->copies, (uintptr_t)copy.addr)->number++ == 0)
            search->visit(vaddr, search->context);
    }
}

unsigned kp_dwarf_line_sites(struct kp_types *types, const char *file, unsigned line,
                             kp_site_visitor *visit, void *context)
{
    struct search search = {kp_dwarf_index(types), file,           line,
                            .is_strict = true,     .visit = visit, .context = context};
    kp_units_each(search.index, find_line_in_unit, &search);
    // Generated code has functions whose lines are of several files.
    search.is_strict = false;
    if (search.next_line == line && search.copies.count == 0)
        kp_units_each(search.index, find_line_in_unit, &search);
    kp_map_free(&search.copies);
    return search.next_line;
}
