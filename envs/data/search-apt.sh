# Prints "PATH PACKAGE" for each file in apt's repositories that matches the regular expression $2.
# The directory $1 keeps the indexes for a week. $3 matches the names of likely packages, which
# are downloaded and listed if their repository has no Contents file. Many mirrors have none.
set -eu
index=$1 file_pattern=$2 package_pattern=$3
cd "$index"

with_own_index() {
    program=$1
    shift
    "$program" -c "$index/apt.conf" "$@"
}

contents_files() {
    "$@" indextargets --format '$(FILENAME)' 'Identifier: Contents-deb'
}

development_files_and_programs() {
    grep -E '^(usr/include/|(usr/)?s?bin/|opt/rocm)|(onfig\.cmake|\.so|\.a|\.pc)[[:space:]]' || true
}

# The machine's own hooks and lists are left out, so that its apt state does not change.
configure() {
    mkdir -p lists/partial
    cat > apt.conf <<END
#clear APT::Update;
#clear Acquire::IndexTargets::deb::Contents-deb;
#clear Acquire::IndexTargets::deb::Contents-deb-legacy;
Acquire::Languages "none";
Acquire::Retries "0";
APT::Sandbox::User "root";
Dir::State::Lists "$index/lists";
Dir::Cache "$index";
Dir::Cache::pkgcache "pkgcache.bin";
Dir::Cache::srcpkgcache "";
END
}

# Debian has a Contents file for each component, and Ubuntu one for the whole release.
want_contents() {
    cat >> apt.conf <<'END'
Acquire::IndexTargets::deb {
    Contents-deb { MetaKey "$(COMPONENT)/Contents-$(ARCHITECTURE)"; KeepCompressed "true"; };
    Contents-deb-legacy {
        MetaKey "Contents-$(ARCHITECTURE)";
        KeepCompressed "true";
        Fallback-Of "Contents-deb";
        Identifier "Contents-deb";
    };
};
END
}

refresh() {
    configure
    with_own_index apt-get update >&2 || true
    contents=$(contents_files apt-get) # apt-file has fetched them, if it is installed
    [ -n "$contents$(with_own_index apt-get indextargets --format '$(FILENAME)')" ]
    if [ -z "$contents" ]; then
        # Fetch them in a second update, since one bad file makes apt drop the whole repository.
        want_contents
        with_own_index apt-get update >&2 || true
        contents=$(contents_files with_own_index apt-get)
    fi
    printf '%s\n' "$contents" | while read -r file; do
        [ -z "$file" ] || /usr/lib/apt/apt-helper cat-file "$file"
    done | development_files_and_programs > files.new
    rm -f lists/*Contents* ./*.listed
    mv files.new files
}

list_package() {
    size=$(with_own_index apt-cache show --no-all-versions "$1" | sed -n 's/^Size: //p')
    if [ -n "$size" ] && [ "$size" -lt 20000000 ] && with_own_index apt-get download "$1" >&2; then
        dpkg-deb --fsys-tarfile "$1"_*.deb | tar -t | sed "s|^\./||; s|\$| $1|" |
            development_files_and_programs > "$1.listed"
        rm -f "$1"_*.deb
    fi
}

if [ -z "$(find . -maxdepth 1 -name files -mtime -7)" ]; then
    refresh
fi
for package in $(with_own_index apt-cache pkgnames | grep -ixE -e "$package_pattern" | sort | head -n 5); do
    [ -e "$package.listed" ] || grep -q "/$package\$" files || list_package "$package"
done
find . -maxdepth 1 \( -name files -o -name '*.listed' \) -exec cat {} + |
    grep -E -e "$file_pattern" || true
