# SPDX-License-Identifier: LGPL-2.1-or-later
"""Has OpenStack Nova's scheduler prefer the hosts that larsd advises. See docs/nova.md.

Only the name larsd_nova.weigher.LarsdWeigher and its options are a stable interface.
"""
