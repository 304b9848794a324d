AC_INIT([larsd], [0.2.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_SRCDIR([policy/agent.h])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects dist-xz no-dist-gzip tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_SED
AC_PROG_MKDIR_P
AC_CHECK_PROG([LOWDOWN], [lowdown], [lowdown])
AS_IF([test -z "$LOWDOWN"], [AC_MSG_ERROR([lowdown is needed to make the manual pages])])

PKG_CHECK_MODULES([GLIB], [glib-2.0 >= 2.68])
PKG_CHECK_MODULES([SYSTEMD], [libsystemd >= 249])
PKG_CHECK_MODULES([LIBVIRT], [libvirt >= 8.0 libvirt-qemu])
PKG_CHECK_MODULES([LIBNL], [libnl-route-3.0])
PKG_CHECK_MODULES([GNUTLS], [gnutls >= 3.7])
PKG_CHECK_MODULES([SQLITE], [sqlite3 >= 3.34])
PKG_CHECK_MODULES([LIBXML], [libxml-2.0])
PKG_CHECK_MODULES([JSON], [json-c >= 0.14])
PKG_CHECK_MODULES([SMARTCOLS], [smartcols])
PKG_CHECK_MODULES([TIRPC], [libtirpc])
PKG_CHECK_MODULES([ZLIB], [zlib])
AC_CHECK_LIB([resolv], [ns_initparse], [RESOLV_LIBS=-lresolv])
AC_SUBST([RESOLV_LIBS])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WERROR_CFLAGS])

AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AS_IF([test "$enable_sanitizers" = yes],
      [SANITIZER_CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZER_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
