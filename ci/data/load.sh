# Loads the libraries and programs of an artifact. $1 is the directory in which it lies, and the
# other arguments are their paths in it. Each fault is printed as "cannot load PATH: WHY".
root=$1
shift
status=0
for name do
    file=$root/$name
    case ${name##*/} in
    lib*.so*)
        faults=$(ldd -r "$file" 2>&1 | grep -E 'not found|undefined symbol')
        # This runs the library's initialisers too.
        if [ -z "$faults" ]; then
            said=$(cd "${file%/*}" && LD_PRELOAD=./${name##*/} /bin/true 2>&1) ||
                faults="its initialisers ended with status $?. $said"
            case $said in *"cannot be preloaded"*) faults=$said ;; esac
        fi
        ;;
    # A plug-in takes symbols from the program that loads it.
    *.so) faults=$(ldd "$file" 2>&1 | grep 'not found') ;;
    *) faults=$(ldd -r "$file" 2>&1 | grep -E 'not found|undefined symbol') ;;
    esac
    if [ -n "$faults" ]; then
        status=1
        printf '%s\n' "$faults" | head -n 5 | while read -r fault; do
            printf 'cannot load %s: %s\n' "$name" "$fault"
        done
    else
        printf 'loaded %s\n' "$name"
    fi
done
exit $status
