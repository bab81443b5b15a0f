package Expenses::Csv;
use strict;
use warnings;
use Exporter 'import';
our @EXPORT_OK = qw(row);

sub field {
    my ($text) = @_;
    $text =~ s/"/""/g;
    return qq{"$text"};
}

sub row {
    return join(',', map { field($_) } @_) . "\r\n";
}

1;
