#include "process/guardian.h"
#include "script/host.h"

#include <string.h>

int main(int argc, char **argv)
{
    if (argc > 0 && strcmp(argv[0], KP_GUARDIAN_NAME) == 0)
        return kp_guardian_main(argc, argv);
    kp_host_run(argv);
}
