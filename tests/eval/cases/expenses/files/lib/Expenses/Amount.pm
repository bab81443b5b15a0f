package Expenses::Amount;
use strict;
use warnings;
use Exporter 'import';
our @EXPORT_OK = qw(to_cents);

sub to_cents {
    my ($text) = @_;
    my ($units, $cents) = $text =~ /\A([0-9]{1,9})\.([0-9]{2})\z/
        or die "not an amount: $text\n";
    return $units * 100 + $cents;
}

1;
