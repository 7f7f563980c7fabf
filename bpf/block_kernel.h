// The block layer's and the page cache's types, and how they differ between kernels.
#pragma once

#include "tracer.h"

#define REQ_OP_MASK 0xff
#define MAPPING_IS_NO_FILE 0x3

enum req_op {
    REQ_OP_READ,
    REQ_OP_WRITE,
    REQ_OP_FLUSH,
    REQ_OP_DISCARD
};
enum req_flag_bits {
    __REQ_META,
    __REQ_SWAP
}; // NOLINT(bugprone-reserved-identifier)
enum pageflags {
    PG_locked,
    PG_writeback,
    PG_head,
    PG_swapbacked
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct request_queue {
    void *mq_ops;
};

struct gendisk {
    char disk_name[32];
    struct request_queue *queue;
};

struct block_device {
    struct gendisk *bd_disk;
    void *bd_holder;
};

struct bio_vec {
    struct page *bv_page;
    unsigned int bv_offset;
};

struct bvec_iter {
    __u64 bi_sector;
    unsigned int bi_size;
};

struct bio {
    struct bio *bi_next;
    struct block_device *bi_bdev;
    __u32 bi_opf;
    __u16 bi_ioprio;
    __u8 bi_status;
    struct bvec_iter bi_iter;
    void *bi_end_io;
    void *bi_private;
    void *bi_blkg;
    __u16 bi_max_vecs;
    struct bio_vec *bi_io_vec;
};

struct request {
    unsigned int __data_len; // NOLINT(bugprone-reserved-identifier): the kernel's name
    struct bio *bio;
};

struct page {
    void *mapping;
};

struct address_space___block {
    struct inode___block *host;
};

struct folio___block {
    struct address_space___block *mapping;
    unsigned long index;
    unsigned int _folio_nr_pages; // until Linux 6.14
    unsigned int _nr_pages;
};

struct file___block {
    struct inode *f_inode;
};

struct kiocb {
    struct file *ki_filp;
};

struct iomap_dio {
    struct kiocb *iocb;
    struct {
        struct task_struct *waiter;
    } submit;
};

// Newer kernels make a small direct read with this, around its one bio.
struct iomap_dio_simple {
    struct kiocb *iocb;
    struct bio bio;
};

struct hlist_node {
    struct hlist_node *next;
};

struct hlist_head {
    struct hlist_node *first;
};

struct inode___block {
    __u16 i_mode;
    struct hlist_head i_dentry;
    struct super_block___block *i_sb;
};

struct dentry___block {
    struct hlist_node d_alias;
};

struct dentry___union {
    union {
        struct hlist_node d_alias;
    } d_u;
};

struct super_block___block {
    struct dentry *s_root;
    struct mount *s_mounts;
};

struct mount___block {
    struct mount *mnt_next_for_sb; // from Linux 6.18
    struct list_head mnt_instance; // before
    void *mnt_ns;
};

struct super_block___list {
    struct list_head s_mounts;
};

struct nsproxy___block {
    void *mnt_ns;
};

struct task_struct___block {
    struct nsproxy___block *nsproxy;
};

#pragma clang attribute pop

const volatile __u32 page_bytes;

#define HAS_REQUEST_FLAG(flags, name) ((flags) >> bpf_core_enum_value(enum req_flag_bits, name) & 1)
#define HAS_PAGE_FLAG(folio, name) \
    (KP_PEEK(__u64, folio, 0) >> bpf_core_enum_value(enum pageflags, name) & 1)

// A tail page's second word has its low bit set, and holds the head's address or a mask for it.
static __always_inline struct folio___block *folio_of(struct page *page)
{
    __u64 link = KP_PEEK(__u64, page, sizeof(__u64));
    if (!(link & 1))
        return (void *)page;
    return (void *)(link >> 32 == 0xffffffff ? (__u64)page & link : link - 1);
}

static __always_inline __u32 pages_of(struct folio___block *folio)
{
    if (!HAS_PAGE_FLAG(folio, PG_head))
        return 1;
    if (bpf_core_field_exists(folio->_nr_pages))
        return BPF_CORE_READ(folio, _nr_pages);
    return bpf_core_field_exists(folio->_folio_nr_pages) ? BPF_CORE_READ(folio, _folio_nr_pages)
                                                         : 1;
}

// Where in its file a bio's memory begins, in bytes.
static __always_inline __u64 position_of(struct bio_vec *vector, struct folio___block *folio)
{
    __u64 pages =
        ((__u64)BPF_CORE_READ(vector, bv_page) - (__u64)folio) / bpf_core_type_size(struct page);
    return (BPF_CORE_READ(folio, index) + pages) * page_bytes + BPF_CORE_READ(vector, bv_offset);
}

// The request for direct I/O that the current task submits this bio for, or NULL. Whatever else the
// bio's private pointer may lead to neither holds the bio nor names this task at that place.
static __always_inline struct kiocb *direct_request_of(struct bio *bio)
{
    void *owner = BPF_CORE_READ(bio, bi_private);
    if (bpf_core_type_exists(struct iomap_dio_simple) &&
        owner + bpf_core_field_offset(struct iomap_dio_simple, bio) == (void *)bio)
        return BPF_CORE_READ((struct iomap_dio_simple *)owner, iocb);
    struct iomap_dio *direct = owner;
    if (bpf_core_type_exists(struct iomap_dio) &&
        (__u64)BPF_CORE_READ(direct, submit.waiter) == bpf_get_current_task())
        return BPF_CORE_READ(direct, iocb);
    return 0;
}

static __always_inline struct file *direct_file_of(struct bio *bio)
{
    struct kiocb *request = direct_request_of(bio);
    if (!request)
        return 0;
    struct file *file = BPF_CORE_READ(request, ki_filp);
    struct inode *inode = BPF_CORE_READ((struct file___block *)file, f_inode);
    return inode && inode == BPF_CORE_READ(file, f_path.dentry, d_inode) ? file : 0;
}

static __always_inline void *namespace_of_current(void)
{
    return BPF_CORE_READ((struct task_struct___block *)bpf_get_current_task(), nsproxy, mnt_ns);
}
